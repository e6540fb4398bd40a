package listwatch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
)

// Page is what a list says besides its objects. Columns is empty if it is no Table.
type Page struct {
	metav1.ListMeta
	Columns []metav1.TableColumnDefinition
}

// EachObject is called with one object of a list and its cells, which are valid only during the call.
type EachObject func(columns []metav1.TableColumnDefinition, object, cells []byte) error

// decoder checks a member's JSON as it streams in, holding one object at a time.
type decoder struct {
	*jsontext.Decoder
	body io.Reader
	left int
}

func newDecoder(body io.Reader) *decoder {
	d := &decoder{body: body, left: member.MaxReplyBytes}
	d.Decoder = jsontext.NewDecoder(d, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return d
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.left <= 0 {
		return 0, fmt.Errorf("an object is larger than %d MiB", member.MaxReplyBytes>>20)
	}
	n, err := d.body.Read(p)
	d.left -= n
	return n, err
}

func (d *decoder) value() ([]byte, error) {
	d.left = member.MaxReplyBytes
	return d.ReadValue()
}

// each calls read for every element of an array, with "", or for every field of an object, with its name.
func (d *decoder) each(open jsontext.Kind, read func(name string) error) error {
	token, err := d.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != open {
		return fmt.Errorf("found %v where %v belongs", token.Kind(), open)
	}
	for next := d.PeekKind(); next != ']' && next != '}'; next = d.PeekKind() {
		var name string
		if open == '{' {
			if token, err = d.ReadToken(); err != nil {
				return err
			}
			name = token.String()
		}
		if err := read(name); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}

func (d *decoder) into(out any) error {
	value, err := d.value()
	if err != nil {
		return err
	}
	return json.Unmarshal(value, out)
}

// ReadPage reads a Table with whole objects, or a plain list.
func ReadPage(body io.Reader, each EachObject) (Page, error) {
	d := newDecoder(body)
	var page Page
	var object, cells []byte
	readRowField := func(name string) error {
		value, err := d.value()
		switch name {
		case "object":
			object = append(object, value...)
		case "cells":
			cells = append(cells, value...)
		}
		return err
	}
	err := d.each('{', func(name string) error {
		switch name {
		case "metadata":
			return d.into(&page.ListMeta)
		case "columnDefinitions":
			return d.into(&page.Columns)
		case "rows":
			return d.each('[', func(string) error {
				object, cells = object[:0], cells[:0]
				if err := d.each('{', readRowField); err != nil {
					return err
				}
				return each(page.Columns, object, cells)
			})
		case "items":
			return d.each('[', func(string) error {
				item, err := d.value()
				if err != nil {
					return err
				}
				return each(nil, item, nil)
			})
		}
		_, err := d.value()
		return err
	})
	return page, err
}

// Event is one event of a watch. A bookmark has no object.
type Event struct {
	Type watch.EventType
	table.Single
	Version string
}

// ErrCut marks the end of a watch's connection, as opposed to an error that the member sent.
var ErrCut = errors.New("its watch was cut")

// ReadEvents calls each for the events of a watch, until one of them fails or the watch ends, which is an error too.
func ReadEvents(body io.Reader, each func(Event) error) error {
	d := newDecoder(body)
	var fields rawjson.Object
	for {
		text, err := d.value()
		if err != nil {
			return fmt.Errorf("%w: %w", ErrCut, err)
		}
		fields = rawjson.Split(fields[:0], rawjson.View(text))
		e, payload := Event{Type: watch.EventType(strings.Clone(fields.Get("type").Str))}, fields.Get("object").Raw
		if e.Type == watch.Error {
			failure := &apierrors.StatusError{}
			return cmp.Or(json.Unmarshal([]byte(payload), &failure.ErrStatus), error(failure))
		}
		e.Single, err = table.ReadSingle(payload)
		if err != nil {
			return err
		}
		e.Version = strings.Clone(gjson.Get(e.Object, "metadata.resourceVersion").Str)
		if e.Type == watch.Bookmark { // as a Table, it may have its version only on the outside
			e.Single, e.Version = table.Single{}, cmp.Or(e.Version, strings.Clone(gjson.Get(payload, "metadata.resourceVersion").Str))
		}
		if err := each(e); err != nil {
			return err
		}
	}
}
