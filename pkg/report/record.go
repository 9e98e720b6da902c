package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sparsight/sparsight/pkg/terminal"
)

// Record is named values in a fixed order.
type Record []field

type field struct {
	name  string
	value any // whatever encoding/json takes
}

// With adds a value.
func (r Record) With(name string, value any) Record { return append(r, field{name, value}) }

// MarshalJSON gives an object, in the record's order.
func (r Record) MarshalJSON() ([]byte, error) {
	members := make([]string, len(r))
	for i, f := range r {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Sprintf("%q:%s", f.name, value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// Write prints one JSON line, or a line for each value and then an empty one.
func (r Record) Write(w io.Writer, format Format) error {
	if format == JSON {
		return JSONLine(w, r)
	}
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, f := range r {
		var shown string
		switch value := f.value.(type) {
		case string:
			shown = value
		case []string:
			shown = strings.Join(value, ", ")
		case float64:
			shown = fmt.Sprintf("%.4g", value)
		default:
			data, err := json.Marshal(value)
			if err != nil {
				return err
			}
			shown = string(data)
		}
		fmt.Fprintf(table, "%s\t%s\n", strings.ReplaceAll(f.name, "_", " "), terminal.Text(shown))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, text.String())
	return err
}
