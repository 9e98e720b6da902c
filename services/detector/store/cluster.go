package store

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sparsight/sparsight/pkg/identity"
)

// ClusterFlags name an outside NATS cluster.
type ClusterFlags struct {
	NATS             string `name:"nats" placeholder:"URL" help:"Keep the queue and the log on this NATS cluster, as tls://HOST:PORT[,...] (default: in this process)."`
	NATSReplicas     int    `name:"nats-replicas" default:"3" help:"Copies of each stream on the cluster."`
	NATSCA           string `name:"nats-ca" type:"path" placeholder:"FILE" help:"The CA of the cluster's certificates (default: the system's)."`
	NATSCert         string `name:"nats-cert" type:"path" placeholder:"FILE" and:"nats-cert" help:"A client certificate for the cluster."`
	NATSKey          string `name:"nats-key" type:"path" placeholder:"FILE" and:"nats-cert" help:"That certificate's key."`
	NATSCreds        string `name:"nats-creds" type:"path" placeholder:"FILE" help:"A NATS credentials file."`
	NATSUser         string `name:"nats-user" placeholder:"NAME" and:"nats-user" help:"A NATS user."`
	NATSPasswordFile string `name:"nats-password-file" type:"path" placeholder:"FILE" and:"nats-user" help:"A file with that user's password."`
}

func (f ClusterFlags) options() ([]nats.Option, error) {
	if f.NATSReplicas < 1 || f.NATSReplicas > 5 {
		return nil, errors.New("--nats-replicas must be from 1 to 5")
	}
	secure := f.NATSCA != "" || f.NATSCert != ""
	for address := range strings.SplitSeq(f.NATS, ",") {
		// The parser's own error would show a password.
		parsed, err := url.Parse(strings.TrimSpace(address))
		if err != nil || parsed.Hostname() == "" || parsed.Scheme != "nats" && parsed.Scheme != "tls" {
			return nil, errors.New("--nats takes URLs such as tls://HOST:4222, with commas between them")
		}
		secure = secure || parsed.Scheme == "tls" || !identity.IsLoopback(parsed.Hostname())
	}
	// Without TLS, a server must not lead us to others beyond loopback.
	options := []nats.Option{nats.IgnoreDiscoveredServers()}
	if secure {
		options = []nats.Option{nats.Secure()}
	}
	if f.NATSCA != "" {
		options = append(options, nats.RootCAs(f.NATSCA))
	}
	if f.NATSCert != "" {
		options = append(options, nats.ClientCert(f.NATSCert, f.NATSKey))
	}
	if f.NATSCreds != "" {
		options = append(options, nats.UserCredentials(f.NATSCreds))
	}
	if f.NATSUser != "" {
		password, err := os.ReadFile(f.NATSPasswordFile)
		if err != nil {
			return nil, fmt.Errorf("--nats-password-file: %w", err)
		}
		options = append(options, nats.UserInfo(f.NATSUser, strings.TrimRight(string(password), "\r\n")))
	}
	return options, nil
}
