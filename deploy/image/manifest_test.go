package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hotrow/hotrow/test/harness"
)

// manifest is one file of deploy/kubernetes.
type manifest struct {
	pod       core.PodTemplateSpec
	hotrow    core.Container
	claims    []core.PersistentVolumeClaim
	selectors []map[string]string
	ports     []core.ServicePort
	rules     *core.ConfigMap
	secret    *core.Secret
}

func forEachManifest(t *testing.T, test func(*testing.T, manifest)) {
	paths, _ := filepath.Glob("../kubernetes/*.yaml")
	harness.Equal(t, "manifests", len(paths), 3)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			harness.Must(t, err)
			m, err := decode(string(text))
			harness.Must(t, err)
			test(t, m)
		})
	}
}

// decode refuses unknown and repeated fields, as the API server does under strict validation.
func decode(text string) (m manifest, err error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), apps.AddToScheme(scheme), policy.AddToScheme(scheme)); err != nil {
		return m, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return m, nil
		} else if err != nil {
			return m, err
		}
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return m, err
		}
		m.add(object)
	}
}

func (m *manifest) add(object runtime.Object) {
	switch o := object.(type) {
	case *core.ConfigMap:
		m.rules = o
	case *core.Secret:
		m.secret = o
	case *core.Service:
		m.selectors, m.ports = append(m.selectors, o.Spec.Selector), o.Spec.Ports
	case *policy.PodDisruptionBudget:
		m.selectors = append(m.selectors, o.Spec.Selector.MatchLabels)
	case *apps.Deployment:
		m.addPod(o.Spec.Template, o.Spec.Selector)
	case *apps.StatefulSet:
		m.addPod(o.Spec.Template, o.Spec.Selector)
		m.claims = o.Spec.VolumeClaimTemplates
	}
}

func (m *manifest) addPod(pod core.PodTemplateSpec, selector *meta.LabelSelector) {
	m.pod, m.selectors = pod, append(m.selectors, selector.MatchLabels)
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Image == defaultTag {
			m.hotrow = c
		}
	}
}

// mountedFiles returns what the kubelet would put into hotrow's container, by path.
func (m *manifest) mountedFiles() map[string]string {
	files := map[string]string{}
	for _, mount := range m.hotrow.VolumeMounts {
		var data map[string]string
		switch source := m.volume(mount.MountPath); {
		case source.ConfigMap != nil && source.ConfigMap.Name == m.rules.Name:
			data = m.rules.Data
		case source.Secret != nil && source.Secret.SecretName == m.secret.Name:
			data = m.secret.StringData
		}
		for name, content := range data {
			files[filepath.Join(mount.MountPath, name)] = content
		}
	}
	return files
}

func (m *manifest) volume(mountPath string) core.VolumeSource {
	for _, mount := range m.hotrow.VolumeMounts {
		if mount.MountPath != mountPath {
			continue
		}
		if slices.ContainsFunc(m.claims, func(claim core.PersistentVolumeClaim) bool { return claim.Name == mount.Name }) {
			return core.VolumeSource{PersistentVolumeClaim: &core.PersistentVolumeClaimVolumeSource{}}
		}
		if i := slices.IndexFunc(m.pod.Spec.Volumes, func(v core.Volume) bool { return v.Name == mount.Name }); i >= 0 {
			return m.pod.Spec.Volumes[i].VolumeSource
		}
	}
	return core.VolumeSource{}
}

func (m *manifest) port(name string) int32 {
	for _, port := range m.hotrow.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

func TestAMisspeltFieldIsRefused(t *testing.T) {
	text, err := os.ReadFile("../kubernetes/sidecar.yaml")
	harness.Must(t, err)
	if _, err := decode(strings.Replace(string(text), "periodSeconds", "periodseconds", 1)); !runtime.IsStrictDecodingError(err) {
		t.Errorf("got %v", err)
	}
}
