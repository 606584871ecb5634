package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/hotrow/hotrow/internal/config/rules"
)

// Generated is where the generated certificate is kept. Its key shares the file, so that a crash cannot leave one without the other.
func Generated(stateDir string) rules.Certificate {
	path := filepath.Join(stateDir, "generated.pem")
	return rules.Certificate{CertFile: path, KeyFile: path}
}

var dnsName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// HostNames returns the names and addresses by which this machine knows a listening address.
func HostNames(listen string) []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	add := func(name string) {
		if (dnsName.MatchString(name) || net.ParseIP(name) != nil) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	machine, _ := os.Hostname() // what cannot be learnt is left out
	add(machine)
	switch host, _, err := net.SplitHostPort(listen); {
	case err != nil:
	case host != "" && !net.ParseIP(host).IsUnspecified():
		add(host)
	default:
		addresses, _ := net.InterfaceAddrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
				add(network.IP.String())
			}
		}
	}
	return names
}

var unkept = sync.OnceValues(func() (tls.Certificate, error) {
	pair, err := SelfSigned(HostNames(""))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair, pair)
})

// generateOnce never replaces a certificate, since clients may have been given it as their authority.
func generateOnce(path, listen string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	pair, err := SelfSigned(HostNames(listen))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, pair, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// SelfSigned returns a new certificate and its key, in PEM.
func SelfSigned(names []string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "hotrow generated certificate"},
		NotBefore:   time.Now().AddDate(0, 0, -1),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}
