package browser

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/server"
)

// status is 0 if the connection is refused.
func (s *site) status(caller *http.Client, method, path, body string, headers ...string) int {
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := caller.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode == http.StatusOK && !strings.Contains(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		s.Errorf("%s has no content security policy", path)
	}
	return response.StatusCode
}

func TestOtherSitesAndBadRequestsAreRefused(t *testing.T) {
	s := newSite(t, nil)
	s.newDrone("drone-1", s.address).send("a", scene.Draw(0, 64, 64), nil)
	var event string
	for deadline := time.Now().Add(patience); event == "" && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		response, err := http.Get(s.url + "api/events")
		s.must(err)
		text, _ := io.ReadAll(response.Body)
		s.must(response.Body.Close())
		if _, rest, ok := strings.Cut(string(text), `"id":"`); ok {
			id, _, _ := strings.Cut(rest, `"`)
			event = "api/events/" + id
		}
	}
	for _, c := range []struct {
		want               int
		method, path, body string
		headers            []string
	}{
		{200, "GET", "", "", []string{"Host", "localhost:9000"}},
		{200, "GET", "", "", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}},
		{403, "GET", "", "", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"}},
		{403, "GET", "api/events", "", []string{"Host", "other.example"}},
		{403, "GET", "api/events", "", []string{"Sec-Fetch-Site", "same-site"}},
		{403, "POST", event + "/looks", "[1,1,9,9]", []string{"Origin", "http://127.0.0.1:1"}},
		{403, "POST", event + "/looks", "[1,1,9,9]", []string{"Origin", "null"}},
		{200, "POST", event + "/looks", "[1,1,9,9]", []string{"Origin", "http://" + s.page}},
		{400, "POST", event + "/looks", "[9,9,1,1]", nil},
		{400, "POST", event + "/looks", "box", nil},
		{404, "GET", event + "/looks/0-0-41-41", "", nil},
		{200, "GET", event + "/tiles/1-0-0", "", nil},
		{400, "GET", event + "/tiles/3-0-0", "", nil},
		{400, "GET", event + "/tiles/0-0-0", "", nil},
		{400, "GET", event + "/tiles/512-65535-65535", "", nil},
		{404, "GET", event[:strings.LastIndex(event, "-")] + "-1", "", nil},
		{400, "GET", "api/events?score=NaN", "", nil},
		{400, "GET", "api/events?until=-1", "", nil},
		{400, "GET", "api/download?format=xls", "", nil},
		{409, "GET", "api/download?format=geojson", "", nil},
	} {
		if got := s.status(http.DefaultClient, c.method, c.path, c.body, c.headers...); got != c.want {
			t.Errorf("%s %s %q: status %d, want %d", c.method, c.path, c.headers, got, c.want)
		}
	}
	if (server.Config{Listen: s.address, PageListen: ":7422"}).Check(identity.Detector) == nil {
		t.Error("the page may listen beyond loopback without TLS")
	}
}

func TestUnderTLSOnlyASubscriberOrAnOperatorSeesThePage(t *testing.T) {
	folder := t.TempDir()
	must := (&site{T: t}).must
	must(identity.CreateAuthority(folder))
	authority, err := identity.OpenAuthority(folder)
	must(err)
	defer authority.Close()
	callers := map[identity.Role]*http.Client{}
	for _, role := range []identity.Role{identity.Detector, identity.Subscriber, identity.Operator, identity.Device, identity.Monitor} {
		request := identity.Request{Name: string(role), Role: role, Life: time.Hour}
		if role == identity.Detector {
			request.Hosts = []string{"ground.example"}
		}
		_, err := authority.Issue(request)
		must(err)
		pair, err := tls.LoadX509KeyPair(filepath.Join(folder, string(role), "tls.crt"), filepath.Join(folder, string(role), "tls.key"))
		must(err)
		root, err := os.ReadFile(filepath.Join(folder, string(role), "ca.crt"))
		must(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(root)
		callers[role] = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, Certificates: []tls.Certificate{pair}}}}
	}
	id, err := identity.Load(filepath.Join(folder, string(identity.Detector)))
	must(err)
	s := newSite(t, id)
	for role, caller := range callers {
		if got := s.status(caller, "GET", "api/events", ""); (got == http.StatusOK) != (role == identity.Subscriber || role == identity.Operator) {
			t.Errorf("a %s got status %d", role, got)
		}
	}
	analyst := callers[identity.Subscriber]
	nameless := analyst.Transport.(*http.Transport).Clone()
	if nameless.TLSClientConfig.Certificates = nil; s.status(&http.Client{Transport: nameless}, "GET", "", "") != 0 {
		t.Error("a caller with no certificate got an answer")
	}
	if s.status(analyst, "GET", "", "", "Host", "ground.example:7422") != http.StatusOK || s.status(analyst, "GET", "", "", "Host", "other.example") != http.StatusForbidden {
		t.Error("the hosts that are served are not the certificate's")
	}
	_, err = authority.Revoke(string(identity.Subscriber))
	must(err)
	for deadline := time.Now().Add(patience); s.status(analyst, "GET", "", "") == http.StatusOK; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a revoked subscriber's open connection is still served")
		}
	}
}
