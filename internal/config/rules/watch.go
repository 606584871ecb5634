package rules

import (
	"crypto/sha256"
	"maps"
)

// Watcher tells when a rules file, or a certificate or password file that it names, has changed. It compares
// contents, which treats a write in place, a rename and a swapped symlink alike.
type Watcher struct {
	path             string
	flags            *Flags  // in place of the file, or nil
	loaded, previous digests // at the last Load, and at the last look
}

// digests maps paths to their contents. A file that cannot be read counts as empty.
type digests map[string][sha256.Size]byte

// NewWatcher returns a Watcher that has loaded nothing yet. With flags, it reads no file.
func NewWatcher(path string, flags *Flags) *Watcher { return &Watcher{path: path, flags: flags} }

// Load reads the file. Whether or not it is valid, later changes are measured from this reading.
func (w *Watcher) Load() (*Config, error) {
	if w.flags != nil {
		return w.flags.Config()
	}
	data, err := Read(w.path)
	w.loaded = digests{w.path: sha256.Sum256(data)}
	if err != nil {
		return nil, err
	}
	config, err := Parse(w.path, data)
	if err != nil {
		return nil, err
	}
	for _, path := range []string{config.TLS.CertFile, config.TLS.KeyFile, config.Backend.TLS.CAFile, config.Backend.PasswordFile} {
		if path != "" {
			w.loaded.add(path)
		}
	}
	return config, nil
}

// Changed reports whether the files differ from the last Load and have not changed since the
// call before, so that a write in progress is left to finish.
func (w *Watcher) Changed() bool {
	now := digests{}
	for path := range w.loaded {
		now.add(path)
	}
	settled := maps.Equal(now, w.previous)
	w.previous = now
	return settled && !maps.Equal(now, w.loaded)
}

func (d digests) add(path string) {
	data, _ := readRegular(path) // loading it reports the error
	d[path] = sha256.Sum256(data)
}
