package mcp

import (
	"encoding/json"
	"testing"
)

func decoded[A any](t *testing.T, raw string) string {
	t.Helper()
	schema, err := schemaOf[A]()
	if err != nil {
		t.Fatal(err)
	}
	var args A
	if _, err := decode([]byte(raw), schema, &args); err != nil {
		return err.Error()
	}
	encoded, _ := json.Marshal(args)
	return string(encoded)
}

func TestArgumentsAreReadAsAModelWritesThem(t *testing.T) {
	changes, get := decoded[changesArgs], decoded[objectArgs]
	for _, c := range []struct {
		decode      func(*testing.T, string) string
		given, want string
	}{
		{changes, `{"name":"cm/web@m1"}`, `{"kinds":["cm"],"name":"web","clusters":["m1"]}`},
		{changes, `{"name":"web@m1","clusters":["m1","m2"]}`, `{"name":"web","clusters":["m1"]}`},
		{changes, `{"name":"web@m1","clusters":["m2"]}`, `{"name":"web@m1","clusters":["m2"]}`},
		{changes, `{"name":"","since":"","until":null,"kinds":[],"continue":""}`, `{}`},
		{changes, `null`, `{}`},
		{get, `{"name":"deploy/web@m1"}`, `{"kind":"deploy","name":"web","cluster":"m1"}`},
		{get, `{"kind":"role","name":"a@example.com@m1"}`, `{"kind":"role","name":"a@example.com","cluster":"m1"}`},
		{get, `{"kind":"role","name":"a@example.com","cluster":"m1"}`, `{"kind":"role","name":"a@example.com","cluster":"m1"}`},
		{get, `{"kind":"","name":"web"}`, `kind is required: as for kubectl: deploy. It must be a string.`},
	} {
		if got := c.decode(t, c.given); got != c.want {
			t.Errorf("%s: got %s, want %s", c.given, got, c.want)
		}
	}
}
