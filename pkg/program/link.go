package program

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sparsight/sparsight/pkg/identity"
)

// TLSFlags choose a program's certificate.
type TLSFlags struct {
	TLS string `name:"tls" type:"path" placeholder:"DIR" help:"Use mutual TLS, with this folder from 'sparsight certs issue'. Needed beyond loopback."`
}

// LoadIdentity returns nil if there is to be no TLS.
func (f TLSFlags) LoadIdentity() (*identity.Identity, error) {
	if f.TLS == "" {
		return nil, nil
	}
	return identity.Load(f.TLS)
}

// BitRate is a flag's value in bits a second. A capital B, which may mean bytes, is refused.
type BitRate float64

const leastBitRate, mostBitRate = 1e3, 1e12

var bitRate = regexp.MustCompile(`^([0-9.]+) ?([kKmMgG]?)(?:bps|b/s|bit|bits?/s)?$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *BitRate) UnmarshalText(text []byte) error {
	var value float64
	if match := bitRate.FindStringSubmatch(string(text)); match != nil {
		value, _ = strconv.ParseFloat(match[1], 64)
		value *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[strings.ToLower(match[2])]
	}
	if value < leastBitRate || value > mostBitRate {
		return fmt.Errorf("%q is not a rate of 1k or more bits a second, such as 64k, 100kbit/s or 2M", text)
	}
	*r = BitRate(value)
	return nil
}
