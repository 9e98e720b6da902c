package identity

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAuthority(t *testing.T) *Authority {
	root := t.TempDir()
	must(t, CreateAuthority(root))
	if err := CreateAuthority(root); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second CA gave %v", err)
	}
	a, err := OpenAuthority(root)
	must(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func issue(t *testing.T, a *Authority, name string, life time.Duration) *Identity {
	folder, err := a.Issue(Request{Name: name, Role: Device, Life: life})
	must(t, err)
	id, err := Load(folder)
	must(t, err)
	return id
}

func (id *Identity) reloaded() *state {
	id.checked = time.Time{}
	return id.current()
}

func verdict(judge, peer *Identity) error {
	s := peer.current()
	return judge.reloaded().trusts(tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{s.own.Leaf, s.authority}}})
}

func TestTrustFollowsTheFilesButNeverGoesBack(t *testing.T) {
	a := newAuthority(t)
	judge, drone := issue(t, a, "judge", time.Hour), issue(t, a, "drone", time.Hour)
	must(t, verdict(judge, drone))
	if verdict(judge, issue(t, a, "old", -time.Minute)) == nil || verdict(judge, issue(t, newAuthority(t), "drone", time.Hour)) == nil {
		t.Error("an expired or foreign certificate is trusted")
	}
	list := filepath.Join(judge.folder, revocationsFile)
	before, err := os.ReadFile(list)
	must(t, err)
	_, err = a.Revoke("drone")
	must(t, err)
	must(t, judge.ReloadError())
	if verdict(judge, drone) == nil {
		t.Error("a revoked certificate is trusted")
	}
	for _, stale := range [][]byte{before, before[:50]} {
		must(t, os.WriteFile(list, stale, 0o600))
		if verdict(judge, drone) == nil || judge.ReloadError() == nil {
			t.Error("an old or damaged list was taken")
		}
	}
	if _, err := a.Revoke("nobody"); err == nil {
		t.Error("an unknown name was revoked")
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	a := newAuthority(t)
	for _, request := range []Request{
		{Name: "../up"}, {Name: "CA"}, {Name: ""}, {Name: "a", Role: Detector, Hosts: []string{"host:7420"}},
		{Name: "a", Role: Subscriber, Hosts: []string{"host"}}, {Name: "a", Life: 2 * authorityLife},
	} {
		if _, err := a.Issue(request); err == nil {
			t.Errorf("%+v was issued", request)
		}
	}
}

func TestOpenSSLAgrees(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not on the PATH")
	}
	a := newAuthority(t)
	folders := map[string]string{": OK": issue(t, a, "good", time.Hour).folder, "certificate revoked": issue(t, a, "bad", time.Hour).folder}
	_, err := a.Revoke("bad")
	must(t, err)
	for want, folder := range folders {
		verify := exec.Command("openssl", "verify", "-x509_strict", "-crl_check", "-CRLfile", revocationsFile, "-CAfile", authorityFile, certificateFile)
		verify.Dir = folder
		if output, _ := verify.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("got %s, want %s", output, want)
		}
	}
}
