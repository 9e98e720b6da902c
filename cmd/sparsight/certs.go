package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"
	"time"

	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/terminal"
)

type certsCommand struct {
	Init   certsInitCommand   `cmd:"" help:"Make a CA."`
	Issue  certsIssueCommand  `cmd:"" help:"Issue or renew a certificate, in a folder for --tls."`
	Revoke certsRevokeCommand `cmd:"" help:"Revoke a name's certificates, or one of them."`
	List   certsListCommand   `cmd:"" help:"List the certificates issued."`
}

type authorityFlags struct {
	Dir string `default:"certs" env:"SPARSIGHT_CERTS" placeholder:"DIR" help:"Folder of the CA and of what it issues (default: ${default})."`
}

func (f authorityFlags) with(use func(*identity.Authority) error) error {
	authority, err := identity.OpenAuthority(f.Dir)
	if err != nil {
		return err
	}
	return errors.Join(use(authority), authority.Close())
}

type certsInitCommand struct{ authorityFlags }

func (c *certsInitCommand) Run() error {
	err := identity.CreateAuthority(c.Dir)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s has a CA already, which is left as it is", c.Dir)
	}
	if err == nil {
		_, err = fmt.Printf("made a CA in %s/ca: keep that folder secret\n", terminal.Text(c.Dir))
	}
	return err
}

type certsIssueCommand struct {
	Name string        `arg:"" help:"Whom it is for. A device's name becomes its frames' source."`
	Role identity.Role `required:"" env:"-" enum:"detector,device,camera,subscriber,operator,monitor,broker" placeholder:"ROLE" help:"What it allows: ${enum}."`
	Host []string      `env:"-" placeholder:"HOST" help:"A name or IP address by which clients reach the service. May be repeated."`
	Days uint16        `default:"365" help:"How long it is valid."`
	authorityFlags
}

func (c *certsIssueCommand) Validate() error {
	if c.Days == 0 {
		return errors.New("--days must be above zero")
	}
	return nil
}

func (c *certsIssueCommand) Run() error {
	return c.with(func(authority *identity.Authority) error {
		folder, err := authority.Issue(identity.Request{Name: c.Name, Role: c.Role, Hosts: c.Host, Life: time.Duration(c.Days) * 24 * time.Hour})
		if err == nil {
			_, err = fmt.Println(terminal.Text(folder))
		}
		return err
	})
}

type certsRevokeCommand struct {
	Name string `arg:"" help:"A name, or a serial number from 'certs list'."`
	authorityFlags
}

func (c *certsRevokeCommand) Run() error {
	return c.with(func(authority *identity.Authority) error {
		list, err := authority.Revoke(c.Name)
		if err == nil {
			_, err = fmt.Printf("revoked: now copy %s into each --tls folder that is elsewhere\n", terminal.Text(list))
		}
		return err
	})
}

type certsListCommand struct{ authorityFlags }

func (c *certsListCommand) Run() error {
	return c.with(func(authority *identity.Authority) error {
		all, err := authority.List()
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "name\trole\texpires\tstate\tserial")
		for _, issued := range all {
			state := "valid"
			if issued.Revoked {
				state = "revoked"
			} else if time.Now().After(issued.Expires) {
				state = "expired"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", terminal.Text(issued.Name), terminal.Text(string(issued.Role)), issued.Expires.Format(time.DateOnly), state, issued.Serial.Text(16))
		}
		return table.Flush()
	})
}
