package provider

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const sampleFile = `{
  "providers": [
    {
      "name": "cloud",
      "profileSourcedCLIArgsPolicy": "Append",
      "execConfig": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/plugins/login",
        "args": ["--account", "012345670"],
        "env": [{"name": "HOME", "value": "/plugins"}],
        "interactiveMode": "Never",
        "installHint": "none",
        "provideClusterInfo": true
      }
    }
  ]
}`

func TestTheFileIsReadAsPeopleSaveIt(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+sampleFile)))
	for name, text := range map[string]string{
		"clean": sampleFile, "BOM": "\ufeff" + sampleFile, "UTF-16": string(wide),
		"CRLF": strings.ReplaceAll(sampleFile, "\n", "\r\n"), "tabs": strings.ReplaceAll(sampleFile, "  ", "\t"),
		"YAML": `providers: [{name: cloud, execConfig: {apiVersion: client.authentication.k8s.io/v1, command: /plugins/login, args: [--account, "012345670"], provideClusterInfo: true}}]`,
	} {
		providers, err := parse([]byte(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if c := providers[0].ExecConfig; c.Command != "/plugins/login" || !slices.Equal(c.Args, []string{"--account", "012345670"}) || !c.ProvideClusterInfo {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}

func TestABadFileNamesItsCause(t *testing.T) {
	const other = `{"name": "cloud", "execConfig": {"apiVersion": "client.authentication.k8s.io/v1", "command": "x"}},`
	for _, test := range []struct{ old, next, want string }{
		{sampleFile, "", "no providers"},
		{`"args"`, `"arguments"`, `unknown field "arguments"`},
		{`"012345670"`, `012345670`, "number"},
		{`"/plugins/login"`, `""`, "no execConfig.command"},
		{`"cloud"`, `""`, "no name"},
		{`io/v1"`, `io/v1alpha1"`, "must be client.authentication.k8s.io/v1 or"},
		{`"providers": [`, `"providers": [` + other, `two providers are named "cloud"`},
	} {
		if _, err := parse([]byte(strings.Replace(sampleFile, test.old, test.next, 1))); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %s: got %v, want %q", test.next, err, test.want)
		}
	}
}
