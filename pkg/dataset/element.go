package dataset

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

const maxXMLDepth = 32

// element is a node of an XML file. Its methods take nil for one that is absent.
type element struct {
	name     string // In lower case.
	line     int
	content  []byte
	children []*element
}

func parseElements(text []byte) (*element, error) {
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if utf8.Valid(text) { // As it is after its byte order mark was followed.
			return input, nil
		}
		return charset.NewReaderLabel(label, input)
	}
	open := []*element{{}}
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		top := open[len(open)-1]
		if syntax := new(xml.SyntaxError); errors.As(err, &syntax) {
			return nil, lineError{syntax.Line, fmt.Errorf("not XML: %.80q", syntax.Msg)}
		}
		switch {
		case errors.Is(err, io.EOF) && len(top.children) == 1:
			return top.children[0], nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("not XML: it has %d outermost elements, not one", len(top.children))
		case err != nil:
			return nil, lineError{line, err}
		}
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > maxXMLDepth {
				return nil, lineError{line, fmt.Errorf("elements are nested over %d deep", maxXMLDepth)}
			}
			child := &element{name: strings.ToLower(token.Name.Local), line: line}
			top.children, open = append(top.children, child), append(open, child)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			top.content = append(top.content, token...)
		}
	}
}

func (e *element) all(name string) []*element {
	if e == nil {
		return nil
	}
	var found []*element
	for _, child := range e.children {
		if child.name == name {
			found = append(found, child)
		}
	}
	return found
}

func (e *element) child(name string) *element {
	if found := e.all(name); found != nil {
		return found[0]
	}
	return nil
}

func (e *element) text() string {
	if e == nil {
		return ""
	}
	return strings.TrimSpace(string(e.content))
}

// numbers reads the named children, which must all be there.
func (e *element) numbers(names ...string) ([]float64, error) {
	values := make([]float64, len(names))
	for i, name := range names {
		child := e.child(name)
		if child == nil {
			return nil, lineError{e.line, fmt.Errorf("<%s> has no <%s>", e.name, name)}
		}
		var err error
		if values[i], err = number(child.text()); err != nil {
			return nil, lineError{child.line, fmt.Errorf("<%s>: %w", name, err)}
		}
	}
	return values, nil
}
