package server

import (
	"crypto/tls"
	"io"
	"net/http"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestARevokedPeerLosesItsOpenWebConnections(t *testing.T) {
	root := t.TempDir()
	if err := identity.CreateAuthority(root); err != nil {
		t.Fatal(err)
	}
	authority := must(identity.OpenAuthority(root))
	defer authority.Close()
	issue := func(role identity.Role) *identity.Identity {
		return must(identity.Load(must(authority.Issue(identity.Request{Name: string(role), Role: role, Life: time.Hour}))))
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	web := must(listenForWeb(Config{Identity: issue(identity.Detector)}, "127.0.0.1:0", "", handler, zap.NewNop(), identity.Monitor))
	go func() { _ = web.serve() }()
	defer web.close()
	monitor := must(issue(identity.Monitor).ServerConfig().GetConfigForClient(&tls.ClientHelloInfo{}))
	client, url := &http.Client{Transport: &http.Transport{TLSClientConfig: monitor}, Timeout: 30 * time.Second}, "https://"+web.listener.Addr().String()
	status := func() int {
		response, err := client.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}

	endless, err := client.Get(url + "/endless")
	if err != nil {
		t.Fatal(err)
	}
	defer endless.Body.Close()
	if got := status(); got != http.StatusOK {
		t.Fatalf("got %d before the revocation", got)
	}
	must(authority.Revoke(string(identity.Monitor)))
	if _, err := io.ReadAll(endless.Body); err != nil {
		t.Errorf("the endless response did not end: %v", err)
	}
	// The client may take either open connection, and both are from before.
	if got := status(); got != http.StatusForbidden {
		t.Errorf("got %d after it", got)
	}
}
