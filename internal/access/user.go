package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/xdg-go/scram"
)

const (
	// DefaultIterations is the default of Kafka's tools too, so a decoy resembles their users as well.
	DefaultIterations = minIterations

	minIterations, maxIterations = 4096, 16384 // Kafka's bounds
	saltBytes, maxSaltBytes      = 32, 128
	maxNameBytes                 = 255
	maxPasswordBytes             = 1024
)

// Mechanism is a variant of SCRAM.
type Mechanism int8

// The mechanisms.
const (
	SCRAMSHA256 Mechanism = iota + 1
	SCRAMSHA512
)

var mechanisms = enum[Mechanism]{"mechanism", map[Mechanism]string{SCRAMSHA256: "SCRAM-SHA-256", SCRAMSHA512: "SCRAM-SHA-512"}}

// Mechanisms lists the mechanisms, the strongest last.
func Mechanisms() []Mechanism { return []Mechanism{SCRAMSHA256, SCRAMSHA512} }

func (m Mechanism) String() string { return mechanisms.name(m) }

// MarshalText gives the name in SASL.
func (m Mechanism) MarshalText() ([]byte, error) { return mechanisms.marshal(m) }

// UnmarshalText takes the name.
func (m *Mechanism) UnmarshalText(text []byte) error { return mechanisms.unmarshal(m, text) }

func (m Mechanism) hash() scram.HashGeneratorFcn {
	if m == SCRAMSHA256 {
		return scram.SHA256
	}
	return scram.SHA512
}

func (m Mechanism) sum(data []byte) []byte {
	h := m.hash()()
	h.Write(data)
	return h.Sum(nil)
}

func (m Mechanism) sign(key []byte, text string) []byte {
	h := hmac.New(m.hash(), key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// User is somebody who can log in with a password.
type User struct {
	Name        string       `json:"name"`
	Credentials []Credential `json:"credentials"` // at least one, by mechanism
}

// Credential finds the user's credential for a mechanism, or returns nil. So it does for a nil user.
func (u *User) Credential(m Mechanism) *Credential {
	for i := 0; u != nil && i < len(u.Credentials); i++ {
		if u.Credentials[i].Mechanism == m {
			return &u.Credentials[i]
		}
	}
	return nil
}

// CheckUserName refuses a name that no user may have.
func CheckUserName(name string) error {
	if name == Wildcard {
		return errors.New("a user cannot be named *, which stands for everybody in a rule")
	}
	return checkName(name)
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("a user's name cannot be empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the user's name has %d bytes; at most %d are allowed", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the user's name %q must be UTF-8 without control characters", name)
	}
	return nil
}

// CheckNewPassword refuses a password that not every mechanism can carry.
func CheckNewPassword(password string) error {
	switch {
	case password == "":
		return errors.New("the password is empty")
	case len(password) > maxPasswordBytes:
		return fmt.Errorf("the password is longer than %d bytes", maxPasswordBytes)
	case !utf8.ValidString(password) || strings.ContainsAny(password, "\x00\r\n"):
		return errors.New("the password is not one line of UTF-8 text")
	}
	return nil
}

// Credential is what RFC 5802 has a server keep: enough to check a password, but not to log in.
type Credential struct {
	Mechanism  Mechanism `json:"mechanism"`
	Iterations int       `json:"iterations"`
	Salt       []byte    `json:"salt"`
	StoredKey  []byte    `json:"stored_key"`
	ServerKey  []byte    `json:"server_key"`
}

// String leaves the keys out, so that printing one by mistake gives nothing away.
func (c Credential) String() string {
	return fmt.Sprintf("%s, %d iterations", c.Mechanism, c.Iterations)
}

// SaltedPassword is a password as Kafka's protocol carries it. Whoever has one can log in.
type SaltedPassword struct {
	Mechanism  Mechanism
	Iterations int
	Salt, Hash []byte
}

// Salt hashes a password with a new salt. As in Kafka, its bytes count as they are, without SASLprep.
func Salt(m Mechanism, password string, iterations int) (SaltedPassword, error) {
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // it never fails
	return saltWith(m, password, salt, iterations)
}

func saltWith(m Mechanism, password string, salt []byte, iterations int) (SaltedPassword, error) {
	if iterations < minIterations || iterations > maxIterations {
		return SaltedPassword{}, errIterations(iterations)
	}
	hash, err := pbkdf2.Key(m.hash(), password, salt, iterations, m.hash()().Size())
	return SaltedPassword{Mechanism: m, Iterations: iterations, Salt: salt, Hash: hash}, err
}

func errIterations(n int) error {
	return fmt.Errorf("the iterations must be from %d to %d, not %d", minIterations, maxIterations, n)
}

// Credential derives what is stored, or says why the password is not acceptable.
func (s SaltedPassword) Credential() (Credential, error) {
	m := s.Mechanism
	switch err := mechanisms.check(m); {
	case err != nil:
		return Credential{}, err
	case s.Iterations < minIterations || s.Iterations > maxIterations:
		return Credential{}, errIterations(s.Iterations)
	case len(s.Salt) == 0 || len(s.Salt) > maxSaltBytes:
		return Credential{}, fmt.Errorf("the salt must have from 1 to %d bytes, not %d", maxSaltBytes, len(s.Salt))
	case len(s.Hash) != m.hash()().Size():
		return Credential{}, fmt.Errorf("a salted password for %s has %d bytes, not %d", m, m.hash()().Size(), len(s.Hash))
	}
	return Credential{
		Mechanism: m, Iterations: s.Iterations, Salt: s.Salt,
		StoredKey: m.sum(m.sign(s.Hash, "Client Key")), ServerKey: m.sign(s.Hash, "Server Key"),
	}, nil
}
