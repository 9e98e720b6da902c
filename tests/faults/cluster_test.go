//go:build linux

package faults

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

const natsVariable = "FAULTS_NATS_CONFIG"

// runNATS makes this process a NATS server, as nats-server's own main does.
func runNATS(config string) {
	options, err := natsserver.ProcessConfigFile(config)
	var server *natsserver.Server
	if err == nil {
		server, err = natsserver.NewServer(options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	server.ConfigureLogger()
	server.Start()
	server.WaitForShutdown()
	os.Exit(0)
}

// cluster starts three nodes from the configuration that deploy/ ships.
func (s *site) cluster() (nodes []*process, flags []string) {
	self, err := filepath.Abs(os.Args[0])
	s.must(err)
	shipped, err := os.ReadFile("../../deploy/nats/nats.conf")
	s.must(err)
	password := "p" + rand.Text()
	s.must(os.WriteFile(s.path("password"), []byte(password+"\n"), 0o600))
	s.cli("certs", "init", "--dir", "cluster")
	s.cli("certs", "issue", "broker", "--role", "broker", "--dir", "cluster")
	s.cli("certs", "issue", "detector", "--role", "detector", "--dir", "cluster")
	routes := []string{s.freeAddress(), s.freeAddress(), s.freeAddress()}
	var urls []string
	for i, route := range routes {
		address, config := s.freeAddress(), s.path(fmt.Sprint("nats-", i, ".conf"))
		s.must(os.WriteFile(config, []byte(strings.NewReplacer(
			"0.0.0.0:4222", address, "0.0.0.0:6222", route, "nats-1:6222", routes[0], "nats-2:6222", routes[1], "nats-3:6222", routes[2],
			"/run/tls", s.path("cluster", "broker"), "/data", s.path(fmt.Sprint("nats-", i)),
		).Replace(string(shipped))), 0o600))
		urls = append(urls, "tls://"+address)
		nodes = append(nodes, s.run(&process{program: self, ready: "Server is ready", env: []string{natsVariable + "=" + config, fmt.Sprint("NODE=n", i), "PASSWORD=" + password}}))
	}
	return nodes, []string{
		"--nats", strings.Join(urls, ","), "--nats-user", "sparsight", "--nats-password-file", "password",
		"--nats-ca", "cluster/detector/ca.crt", "--nats-cert", "cluster/detector/tls.crt", "--nats-key", "cluster/detector/tls.key",
	}
}

func TestCluster(test *testing.T) {
	test.Parallel()
	t := &trial{site: newSite(test)}
	nodes, flags := t.cluster()
	flags = append(flags, "--log-level", "debug")
	detectors := []*process{t.detector(flags...), t.detector(flags...)}
	t.link = t.newLink(0, 0, detectors[0].Address, detectors[1].Address)
	t.encoder = t.site.encoder(t.link.Address)
	outage := func(victims ...*process) {
		for _, p := range victims {
			p.kill()
		}
		if t.aWhile(); t.random.IntN(3) == 0 {
			time.Sleep(size(time.Second, 10*time.Second)) // The others must manage without.
		}
		for _, p := range victims {
			p.start()
		}
	}
	faults := t.linkFaults()
	faults["killed detector"] = func() { outage(detectors[t.random.IntN(2)]) }
	faults["killed NATS node"] = func() { outage(nodes[t.random.IntN(3)]) }
	faults["killed NATS node and detector"] = func() { outage(nodes[t.random.IntN(3)], detectors[t.random.IntN(2)]) }
	t.run(t.newLink(0, 0, detectors[0].Address, detectors[1].Address).Address, size(350, 10000), size(1, 15), faults)
	first, second := detectors[0].said(`"msg":"detected"`), detectors[1].said(`"msg":"detected"`)
	if t.Logf("the detectors did %d and %d frames", first, second); first == 0 || second == 0 {
		t.Error("the work was not shared")
	}
}
