package tlsnet

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"testing"
)

// handshakeRecords seals a handshake message as the client's first records after the handshake,
// which crypto/tls will not do. See RFC 8446, sections 5.2 and 7.3.
func handshakeRecords(t *testing.T, keyLog string, message []byte) (sealed []byte) {
	secret, err := hex.DecodeString(regexp.MustCompile(`CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keyLog)[1])
	must(t, err)
	derive := func(label string, size byte) []byte {
		info := slices.Concat([]byte{0, size, byte(len(label))}, []byte(label), []byte{0})
		key, err := hkdf.Expand(sha256.New, secret, string(info), int(size))
		must(t, err)
		return key
	}
	block, err := aes.NewCipher(derive("tls13 key", 16))
	must(t, err)
	aead, err := cipher.NewGCM(block)
	must(t, err)
	const handshakeType = 22
	for i, part := range slices.Collect(slices.Chunk(message, recordBytes)) {
		nonce := derive("tls13 iv", 12)
		nonce[11] ^= byte(i)
		header := binary.BigEndian.AppendUint16([]byte{23, 3, 3}, uint16(len(part)+1+aead.Overhead()))
		sealed = aead.Seal(append(sealed, header...), nonce, append(part, handshakeType), header)
	}
	return sealed
}

func TestAHandshakeMessageAfterTheHandshakeIsBoundedToo(t *testing.T) {
	var keyLog bytes.Buffer
	client, server := established(t, func(c *tls.Config) { c.KeyLogWriter = &keyLog })
	if suite := client.ConnectionState().CipherSuite; suite != tls.TLS_AES_128_GCM_SHA256 {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("the test knows only AES, and this processor prefers %s", tls.CipherSuiteName(suite))
	}
	// Most of a certificate of 256 KiB, all of which crypto/tls would keep while it waits for the rest.
	sealed := handshakeRecords(t, keyLog.String(), append([]byte{11, 4, 0, 0}, make([]byte, 250<<10)...))
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = client.NetConn().Write(sealed) // the server hangs up before the end
		_ = closeWrite(client.NetConn())
	}()
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, errLongHandshake) {
		t.Errorf("got %v", err)
	}
	must(t, server.Close())
	<-written
}

func TestDataDoesNotCountAsAHandshake(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client, server := established(t, func(c *tls.Config) { c.MaxVersion = version })
		const total = 32 * maxHandshakeBytes
		written := make(chan error)
		go func() {
			_, err := client.Write(make([]byte, total))
			written <- errors.Join(err, client.CloseWrite())
		}()
		n, err := io.Copy(io.Discard, server)
		if err = errors.Join(err, <-written); err != nil || n != total {
			t.Errorf("%s: read %d bytes: %v", tls.VersionName(version), n, err)
		}
	}
}
