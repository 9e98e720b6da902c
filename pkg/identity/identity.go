// Package identity gives each end of a connection a name and a role, through mutual TLS.
// docs/security.md describes the files.
package identity

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Role is what a certificate allows. It is the subject's organisational unit.
type Role string

// The roles.
const (
	Detector   Role = "detector"   // serves the detector's calls
	Device     Role = "device"     // serves the encoder's calls, and sends frames
	Camera     Role = "camera"     // gives images to an encoder
	Subscriber Role = "subscriber" // reads detections
	Operator   Role = "operator"   // does what a camera and a subscriber do, and replays frames
	Monitor    Role = "monitor"    // reads metrics
	Broker     Role = "broker"     // is a NATS node
)

// The files of an identity's folder.
const (
	authorityFile   = "ca.crt"
	revocationsFile = "ca.crl"
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
)

const reloadInterval = time.Second

// Peer is whom a certificate names.
type Peer struct {
	Name    string
	Role    Role
	Expires time.Time
}

// PeerOf reads a certificate, which it does not check.
func PeerOf(certificate *x509.Certificate) Peer {
	peer := Peer{Name: certificate.Subject.CommonName, Expires: certificate.NotAfter}
	if units := certificate.Subject.OrganizationalUnit; len(units) == 1 {
		peer.Role = Role(units[0])
	}
	return peer
}

// Identity is a certificate, its key, and whom they trust. It follows changes to its folder, and
// keeps the last good state while the files are half replaced. It is safe for concurrent use.
type Identity struct {
	folder string

	mu      sync.Mutex
	state   *state
	checked time.Time
	failure error
}

// state never changes.
type state struct {
	files       [][]byte
	own         tls.Certificate
	authority   *x509.Certificate
	roots       *x509.CertPool
	revocations *x509.RevocationList
	revoked     map[string]bool // by serial number
}

// Load reads a folder that `sparsight certs issue` made.
func Load(folder string) (*Identity, error) {
	id := &Identity{folder: folder}
	if id.current(); id.failure != nil {
		return nil, id.failure
	}
	return id, nil
}

// Self is whom the certificate names.
func (id *Identity) Self() Peer { return PeerOf(id.current().own.Leaf) }

// AuthorityExpires is when every certificate stops being trusted.
func (id *Identity) AuthorityExpires() time.Time { return id.current().authority.NotAfter }

// ReloadError says why the files on disk are not the ones in use, if so.
func (id *Identity) ReloadError() error {
	id.current()
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.failure
}

func (id *Identity) current() *state {
	id.mu.Lock()
	defer id.mu.Unlock()
	if time.Since(id.checked) >= reloadInterval {
		id.checked, id.failure = time.Now(), nil
		if next, err := readState(id.folder, id.state); err != nil {
			id.failure = fmt.Errorf("the TLS folder %s: %w", id.folder, err)
		} else {
			id.state = next
		}
	}
	return id.state
}

func readState(folder string, last *state) (*state, error) {
	s := &state{roots: x509.NewCertPool(), revoked: map[string]bool{}}
	for _, name := range []string{certificateFile, keyFile, authorityFile, revocationsFile} {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		s.files = append(s.files, data)
	}
	if last != nil && slices.EqualFunc(last.files, s.files, bytes.Equal) {
		return last, nil
	}
	var err error
	if s.own, err = tls.X509KeyPair(s.files[0], s.files[1]); err != nil {
		return nil, err
	}
	if s.authority, err = parsePEM(s.files[2], x509.ParseCertificate); err != nil {
		return nil, fmt.Errorf("%s: %w", authorityFile, err)
	}
	if s.revocations, err = parsePEM(s.files[3], x509.ParseRevocationList); err == nil {
		err = s.revocations.CheckSignatureFrom(s.authority)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", revocationsFile, err)
	}
	if last != nil && last.authority.Equal(s.authority) && s.listNumber().Cmp(last.listNumber()) < 0 {
		return nil, fmt.Errorf("%s is older than the one in use", revocationsFile)
	}
	s.roots.AddCert(s.authority)
	for _, entry := range s.revocations.RevokedCertificateEntries {
		s.revoked[entry.SerialNumber.String()] = true
	}
	return s, nil
}

func (s *state) listNumber() *big.Int { return cmp.Or(s.revocations.Number, new(big.Int)) }

func parsePEM[T any](data []byte, parse func([]byte) (*T, error)) (*T, error) {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errors.New("it is not a PEM file")
	}
	return parse(block.Bytes)
}

// trusts checks what can change after a chain has been verified.
func (s *state) trusts(connection tls.ConnectionState) error {
	if len(connection.VerifiedChains) == 0 {
		return errors.New("the peer has no certificate")
	}
	chain := connection.VerifiedChains[0]
	name := chain[0].Subject.CommonName
	switch {
	case len(chain) != 2 || !chain[1].Equal(s.authority):
		return fmt.Errorf("the certificate of %q is from another authority", name)
	case s.revoked[chain[0].SerialNumber.String()]:
		return fmt.Errorf("the certificate of %q is revoked", name)
	case time.Now().After(chain[0].NotAfter):
		return fmt.Errorf("the certificate of %q has expired", name)
	}
	return nil
}

// config accepts peers of the given roles, or of any if there are none.
func (s *state) config(roles []Role) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{s.own},
		RootCAs: s.roots, ClientCAs: s.roots, ClientAuth: tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true,
		VerifyConnection: func(connection tls.ConnectionState) error {
			if err := s.trusts(connection); err != nil {
				return err
			}
			if peer := PeerOf(connection.PeerCertificates[0]); len(roles) > 0 && !slices.Contains(roles, peer.Role) {
				return fmt.Errorf("the certificate of %q has the role %q, not %q", peer.Name, peer.Role, roles[0])
			}
			return nil
		},
	}
}
