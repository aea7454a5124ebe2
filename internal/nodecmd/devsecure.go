package nodecmd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"highwater/internal/access"
	"highwater/internal/pki"
	"highwater/internal/shell"
	"highwater/internal/types"
)

func (d *devCluster) certs() pki.Directory { return pki.Directory(filepath.Join(d.dir, "certs")) }

func (d *devCluster) passwordFile() string { return filepath.Join(d.dir, access.AdminUser+".password") }

// secure gives the nodes TLS and --auth, with the certificates and the password of earlier runs if there are any.
func (d *devCluster) secure() (err error) {
	for id := 1; id <= d.nodes; id++ {
		if err := d.certs().ProvideNode(types.NodeID(id)); err != nil {
			return fmt.Errorf("%w; delete %s to get new certificates", err, d.certs())
		}
	}
	if _, err := os.Stat(d.passwordFile()); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(d.passwordFile(), []byte(rand.Text()+"\n"), 0o600); err != nil {
			return err
		}
	}
	d.common = append(d.common, "--tls-dir", string(d.certs()), "--auth", "--admin-password-file", d.passwordFile())
	d.tls, err = d.certs().Trust()
	return err
}

// site returns the URL of a node's HTTP port.
func (d *devCluster) site(id int) string {
	if d.tls != nil {
		return "https://" + d.address(id, httpPortOffset)
	}
	return "http://" + d.address(id, httpPortOffset)
}

func (d *devCluster) describeSignIn(w io.Writer) {
	if d.tls != nil {
		fmt.Fprintf(w, "Sign in as %s, with the password in %s\nA browser warns unless it trusts %s\n",
			access.AdminUser, shell.Word(d.passwordFile()), shell.Word(d.certs().Cert(pki.AuthorityName)))
	}
}

func (d *devCluster) exportSignIn(w io.Writer) {
	if d.tls != nil {
		fmt.Fprintf(w, "  export %[1]sTLS_CA=%[2]s\n  export %[1]sSASL_USER=%[3]s %[1]sSASL_PASSWORD_FILE=%[4]s\n",
			variablePrefix, shell.Word(d.certs().Cert(pki.AuthorityName)), access.AdminUser, shell.Word(d.passwordFile()))
	}
}
