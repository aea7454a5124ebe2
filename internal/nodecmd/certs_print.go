package nodecmd

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"highwater/internal/cmdline"
	"highwater/internal/pki"
	"highwater/internal/types"
)

// certificateInfo is what `certs` prints of one certificate.
type certificateInfo struct {
	Name string `json:"name"`
	// Kind is "ca", "node" or "user".
	Kind      string        `json:"kind"`
	NodeID    *types.NodeID `json:"node_id,omitempty"`
	User      string        `json:"user,omitempty"`
	Hosts     []string      `json:"hosts,omitempty"`
	ExpiresAt time.Time     `json:"expires_at"`
	CertFile  string        `json:"cert_file"`
	KeyFile   string        `json:"key_file,omitempty"`
}

func describeCertificate(dir pki.Directory, name string, cert *x509.Certificate) certificateInfo {
	info := certificateInfo{Name: name, Hosts: cert.DNSNames, ExpiresAt: cert.NotAfter, CertFile: dir.Cert(name)}
	for _, ip := range cert.IPAddresses {
		info.Hosts = append(info.Hosts, ip.String())
	}
	if _, err := os.Stat(dir.Key(name)); err == nil {
		info.KeyFile = dir.Key(name)
	}
	switch id, err := pki.NodeOf(cert); {
	case err == nil:
		info.Kind, info.NodeID = "node", &id
	case cert.IsCA:
		info.Kind = "ca"
	default:
		info.Kind, info.User = "user", cert.Subject.CommonName
	}
	return info
}

// printCertificates prints those that it can read, and fails for the others.
func printCertificates(out io.Writer, dir pki.Directory, names []string, asJSON bool) (unread error) {
	infos := []certificateInfo{}
	for _, name := range names {
		if certs, err := dir.Read(name); err != nil {
			unread = errors.Join(unread, err)
		} else {
			infos = append(infos, describeCertificate(dir, name, certs[0]))
		}
	}
	if asJSON {
		return errors.Join(unread, json.NewEncoder(out).Encode(map[string][]certificateInfo{"certificates": infos}))
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tEXPIRES\tFILES\tHOSTS")
	for _, info := range infos {
		expires := info.ExpiresAt.Format(time.RFC3339)
		if time.Now().After(info.ExpiresAt) {
			expires += " (expired)"
		}
		files, hosts := strings.TrimSpace(info.CertFile+" "+info.KeyFile), "-"
		if len(info.Hosts) > 0 {
			hosts = strings.Join(info.Hosts, ",")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", cmdline.Printable(info.Name), expires, cmdline.Printable(files), cmdline.Printable(hosts))
	}
	return errors.Join(unread, w.Flush())
}
