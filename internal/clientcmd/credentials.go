package clientcmd

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/pki"
	"highwater/internal/textfile"
)

// passwordVariable has no flag, as other users of a machine can read a command line.
const passwordVariable = "HIGHWATER_SASL_PASSWORD"

var mechanisms = map[string]func(user, password string) sasl.Mechanism{
	"SCRAM-SHA-256": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha256Mechanism() },
	"SCRAM-SHA-512": func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha512Mechanism() },
	"PLAIN":         func(u, p string) sasl.Mechanism { return plain.Auth{User: u, Pass: p}.AsMechanism() },
}

func (v connectionValues) mechanism() string { return strings.ToUpper(v["sasl-mechanism"]) }

func (v connectionValues) wantsTLS() bool {
	return v["tls"] != "" && v["tls"] != "false" || v["tls-ca"] != "" || v["tls-cert"] != ""
}

// checkSecurity finds the mistakes that show without reading a file.
func (v connectionValues) checkSecurity() error {
	switch {
	case (v["tls-cert"] == "") != (v["tls-key"] == ""):
		return cmdline.Usagef("--tls-cert and --tls-key go together")
	case mechanisms[v.mechanism()] == nil:
		return cmdline.Usagef("--sasl-mechanism: %q is not SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN", v["sasl-mechanism"])
	case v["sasl-user"] != "" && v.mechanism() == "PLAIN" && !v.wantsTLS():
		return cmdline.Usagef("PLAIN would send the password unencrypted; add --tls-ca or --tls, or leave out --sasl-mechanism")
	}
	return nil
}

// loadSecurity reads the certificates and the password.
func (v connectionValues) loadSecurity() (s remote.Security, err error) {
	if v.wantsTLS() {
		if s.TLS, s.User, err = v.loadTLS(); err != nil {
			return s, err
		}
	}
	if v["sasl-user"] == "" {
		return s, nil
	}
	password := os.Getenv(passwordVariable)
	if path := v["sasl-password-file"]; path != "" {
		if password, err = cmdline.ReadSecret(path); err != nil {
			return s, fmt.Errorf("--sasl-password-file: %w", err)
		}
	}
	if s.User = v["sasl-user"]; password == "" {
		return s, cmdline.Usagef("user %q needs a password; give --sasl-password-file, or set %s", s.User, passwordVariable)
	}
	s.SASL = mechanisms[v.mechanism()](s.User, password)
	return s, nil
}

// loadTLS also returns the user that the client's certificate names, if there is one.
func (v connectionValues) loadTLS() (config *tls.Config, user string, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if path := v["tls-ca"]; path != "" {
		pem, err := textfile.Read(path)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, "", fmt.Errorf("--tls-ca: %s holds no certificate in PEM form", path)
		}
	}
	if v["tls-cert"] == "" {
		return config, "", nil
	}
	own, err := pki.LoadKeyPair(v["tls-cert"], v["tls-key"])
	if err != nil {
		return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	if lapse := remote.Lapse(own.Leaf); lapse != "" {
		return nil, "", fmt.Errorf("your certificate %s %s; get a new one, or correct this machine's clock", v["tls-cert"], lapse)
	}
	// Left to choose, crypto/tls withholds a certificate from a CA that the node does not name, and
	// the user would be told to sign in.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	return config, own.Leaf.Subject.CommonName, nil
}
