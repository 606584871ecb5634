package check

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/hotrow/hotrow/internal/config/rules"
	"github.com/hotrow/hotrow/internal/net/certs"
)

const verifyingClients = "clients that verify TLS, as MariaDB's do from 11.4,"

// certificate says what a client needs to accept hotrow's certificate.
func (r *Report) certificate(config *rules.Config) {
	if config.TLS.CertFile != "" {
		r.configuredCertificate(config.TLS)
	} else if mysql.GetNetProto(config.Listen) == "tcp" {
		r.generatedCertificate(certs.Generated(config.StateDir), config.Listen)
	}
}

func (r *Report) configuredCertificate(cert rules.Certificate) {
	switch names, err := certs.Names(cert); {
	case err != nil:
		r.fail(err)
	case len(names) == 0:
		r.add(Warning, "%s has no subjectAltName, so %s may refuse it", cert.CertFile, verifyingClients)
	default:
		r.add(OK, "%s need the authority of %s as --ssl-ca, and one of the hosts %q", verifyingClients, cert.CertFile, names)
	}
}

func (r *Report) generatedCertificate(cert rules.Certificate, listen string) {
	current := certs.HostNames(listen)
	names, err := certs.Names(cert)
	if errors.Is(err, fs.ErrNotExist) { // serve will make it
		names, err = current, nil
	}
	if err != nil {
		r.add(Warning, "%v", err)
		return
	}
	level := Warning
	if isLocal(listen) {
		level = OK
	}
	r.add(level, "%s need the output of `openssl x509 -in %s` as --ssl-ca, and one of the hosts %q; for another, set tls.cert",
		verifyingClients, cert.CertFile, names)
	if missing := slices.DeleteFunc(slices.Clone(current), func(name string) bool { return slices.Contains(names, name) }); len(missing) > 0 {
		r.add(level, "%s is not valid for %q; delete it and reload for one that is, and give clients that one", cert.CertFile, missing)
	}
}
