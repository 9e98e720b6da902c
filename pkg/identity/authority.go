package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/renameio/v2"

	"github.com/sparsight/sparsight/pkg/datadir"
)

const (
	authorityFolder = "ca"
	authorityKey    = "ca.key"
	issuedFolder    = "issued"
	authorityLife   = 10 * 365 * 24 * time.Hour
	// backdating allows for a device whose clock is behind.
	backdating = 24 * time.Hour
)

var (
	validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]*$`) // a count here would take milliseconds to compile, at every start
	validHost = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)
)

// Authority is a small CA. Its secrets are in ROOT/ca, and each identity that it issues is ROOT/NAME.
type Authority struct {
	root        string
	dir         *datadir.Dir
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	revocations *x509.RevocationList
}

// CreateAuthority makes a CA under root. If one is there, the error wraps fs.ErrExist.
func CreateAuthority(root string) error {
	dir, err := datadir.Open(filepath.Join(root, authorityFolder), "", "", "")
	if err != nil {
		return err
	}
	defer dir.Close()
	a := &Authority{root: root, dir: dir}
	if _, err := os.Stat(a.path(authorityFile)); err == nil {
		return fmt.Errorf("%s: %w", a.path(authorityFile), fs.ErrExist)
	}
	if a.key, err = newKey(a.path(authorityKey)); err != nil {
		return err
	}
	a.certificate = &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Sparsight CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if a.certificate, err = a.sign(a.certificate, a.key); err != nil {
		return err
	}
	if err := a.writeRevocations(nil); err != nil {
		return err
	}
	// Last, since it marks the CA as made.
	return writeCertificate(a.path(authorityFile), a.certificate)
}

// OpenAuthority locks and reads the CA under root.
func OpenAuthority(root string) (*Authority, error) {
	if _, err := os.Stat(filepath.Join(root, authorityFolder, authorityFile)); err != nil {
		return nil, fmt.Errorf("there is no CA in %s; `sparsight certs init` makes one: %w", root, err)
	}
	dir, err := datadir.Open(filepath.Join(root, authorityFolder), "", "", "")
	if err != nil {
		return nil, err
	}
	a := &Authority{root: root, dir: dir}
	var failures [3]error
	a.key, failures[0] = readPEM(a.path(authorityKey), x509.ParseECPrivateKey)
	a.certificate, failures[1] = readPEM(a.path(authorityFile), x509.ParseCertificate)
	a.revocations, failures[2] = readPEM(a.path(revocationsFile), x509.ParseRevocationList)
	if err := errors.Join(failures[:]...); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return a, nil
}

// Close unlocks the CA.
func (a *Authority) Close() error { return a.dir.Close() }

// Request describes a certificate to issue.
type Request struct {
	Name string
	Role Role
	// Hosts are the names and addresses by which clients reach a service, beside loopback.
	Hosts []string
	Life  time.Duration
}

// Issue writes a new key and certificate to ROOT/NAME, and returns that folder. Earlier
// certificates of the name stay valid.
func (a *Authority) Issue(request Request) (string, error) {
	template, err := request.template()
	if err != nil {
		return "", err
	}
	if template.NotAfter.After(a.certificate.NotAfter) {
		return "", fmt.Errorf("the certificate would outlive the CA, which expires on %s", a.certificate.NotAfter.Format(time.DateOnly))
	}
	folder := filepath.Join(a.root, request.Name)
	if err := errors.Join(datadir.Make(folder), datadir.Make(a.path(issuedFolder))); err != nil {
		return "", err
	}
	key, err := newKey(filepath.Join(folder, keyFile))
	if err != nil {
		return "", err
	}
	certificate, err := a.sign(template, key)
	if err != nil {
		return "", err
	}
	// The record comes first, so that no certificate exists that cannot be revoked.
	if err := writeCertificate(a.path(issuedFolder, certificate.SerialNumber.Text(16)+".crt"), certificate); err != nil {
		return "", err
	}
	return folder, errors.Join(
		writeCertificate(filepath.Join(folder, certificateFile), certificate),
		writeCertificate(filepath.Join(folder, authorityFile), a.certificate),
		writePEM(filepath.Join(folder, revocationsFile), "X509 CRL", a.revocations.Raw, 0o644),
	)
}

func (r Request) template() (*x509.Certificate, error) {
	if !validName.MatchString(r.Name) || utf8.RuneCountInString(r.Name) > 64 || strings.EqualFold(r.Name, authorityFolder) {
		return nil, fmt.Errorf("%q cannot be a name: use up to 64 letters, digits, dots, dashes and underscores, and not %q", r.Name, authorityFolder)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: r.Name, OrganizationalUnit: []string{string(r.Role)}},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(r.Life),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if !slices.Contains([]Role{Detector, Device, Broker}, r.Role) {
		if len(r.Hosts) > 0 {
			return nil, fmt.Errorf("a %s serves nothing, so it takes no host", r.Role)
		}
		return template, nil
	}
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	for _, host := range append([]string{"localhost", "127.0.0.1", "::1"}, r.Hosts...) {
		switch address := net.ParseIP(host); {
		case address != nil:
			template.IPAddresses = append(template.IPAddresses, address)
		case validHost.MatchString(host):
			template.DNSNames = append(template.DNSNames, host)
		default:
			return nil, fmt.Errorf("%q is not a host name or an IP address, without a port", host)
		}
	}
	return template, nil
}

// Issued is a certificate that the CA has signed.
type Issued struct {
	Peer
	Serial  *big.Int
	Revoked bool
}

// List gives every certificate issued, soonest to expire first.
func (a *Authority) List() ([]Issued, error) {
	entries, err := os.ReadDir(a.path(issuedFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Issued
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".crt" {
			continue
		}
		certificate, err := readPEM(a.path(issuedFolder, entry.Name()), x509.ParseCertificate)
		if err != nil {
			return nil, err
		}
		revoked := slices.ContainsFunc(a.revocations.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool {
			return e.SerialNumber.Cmp(certificate.SerialNumber) == 0
		})
		all = append(all, Issued{PeerOf(certificate), certificate.SerialNumber, revoked})
	}
	slices.SortFunc(all, func(a, b Issued) int { return a.Expires.Compare(b.Expires) })
	return all, nil
}

// Revoke revokes every certificate with this name or hexadecimal serial number, and puts the new
// list in each identity under the root. It returns the list's path.
func (a *Authority) Revoke(which string) (string, error) {
	all, err := a.List()
	if err != nil {
		return "", err
	}
	entries, known := a.revocations.RevokedCertificateEntries, false
	for _, issued := range all {
		chosen := issued.Name == which || issued.Serial.Text(16) == which
		if known = known || chosen; chosen && !issued.Revoked {
			entries = append(entries, x509.RevocationListEntry{SerialNumber: issued.Serial, RevocationTime: time.Now()})
		}
	}
	if !known {
		return "", fmt.Errorf("no certificate has the name or serial number %q", which)
	}
	if err := a.writeRevocations(entries); err != nil {
		return "", err
	}
	for _, issued := range all {
		path := filepath.Join(a.root, issued.Name, revocationsFile)
		if _, absent := os.Stat(path); !errors.Is(absent, fs.ErrNotExist) {
			err = errors.Join(err, writePEM(path, "X509 CRL", a.revocations.Raw, 0o644))
		}
	}
	return a.path(revocationsFile), err
}

func (a *Authority) path(names ...string) string {
	return filepath.Join(a.dir.Path, filepath.Join(names...))
}

func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// writeRevocations makes a list that lasts as long as the CA, since devices may go months without a new one.
func (a *Authority) writeRevocations(entries []x509.RevocationListEntry) error {
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(int64(len(entries) + 1)), RevokedCertificateEntries: entries, ThisUpdate: time.Now(), NextUpdate: a.certificate.NotAfter,
	}, a.certificate, a.key)
	if err != nil {
		return err
	}
	if a.revocations, err = x509.ParseRevocationList(der); err != nil {
		return err
	}
	return writePEM(a.path(revocationsFile), "X509 CRL", der, 0o644)
}

func newKey(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, writePEM(path, "EC PRIVATE KEY", der, 0o600)
}

func writeCertificate(path string, certificate *x509.Certificate) error {
	return writePEM(path, "CERTIFICATE", certificate.Raw, 0o644)
}

func writePEM(path, kind string, der []byte, mode fs.FileMode) error {
	return renameio.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), mode, renameio.WithTempDir(filepath.Dir(path)))
}

func readPEM[T any](path string, parse func([]byte) (*T, error)) (*T, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	value, err := parsePEM(data, parse)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
