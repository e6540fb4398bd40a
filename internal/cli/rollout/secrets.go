package rollout

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// minSecretLength keeps a value such as "1" from garbling the words of a message.
const minSecretLength = 4

// foldStringData turns a Secret's stringData into the data that it becomes. Sent as it is, it would make its manager the
// owner of fields that are never stored: another's value would be overwritten without a conflict, and a key never removed.
// It refuses what a cluster would refuse by quoting a value.
func foldStringData(secret *unstructured.Unstructured) error {
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, isMap := secret.Object[field].(map[string]any)
		if secret.Object[field] != nil && !isMap {
			return fmt.Errorf("its %s must be a map of strings", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			switch {
			case len(validation.IsConfigMapKey(key)) > 0: // to YAML, {password:abc} is a key without a value
				return fmt.Errorf("its %s has a key that is not valid: a key has only letters, digits, '-', '_' and '.', and its colon needs a space after it", field)
			case !isText && values[key] != nil:
				return fmt.Errorf("its %s[%s] must be a string: put it in quotes", field, key)
			case field == "stringData":
				text = base64.StdEncoding.EncodeToString([]byte(text))
			}
			data[key] = text
		}
	}
	if delete(secret.Object, "stringData"); len(data) > 0 {
		secret.Object["data"] = data
	}
	return nil
}

// quotingComplaints are the errors in which the YAML and JSON decoders and kustomize quote their input, and what is said
// in their place. A quotation may have anything in it, so the rest of the error goes too.
var quotingComplaints = []struct{ pattern, instead string }{
	{`(Object '\w+' is missing) in '`, "$1"},
	{`(missing \S+|empty item at .*?) in object `, "$1"},
	{`unknown anchor '`, "a value that starts with * names no anchor: put it in quotes"},
	{`yaml: anchor '`, "yaml: an anchor contains itself"},
	{"cannot decode \\S+ `.*` as a (!!\\w+)", "a value does not go with its tag $1: put it in quotes"},
	{"(cannot unmarshal \\S+) `", "$1 here"},
	{`(cannot unmarshal number) \S+ into`, "$1: put it in quotes"},
	{`invalid map key: |unsupported map key of type`, "a key is missing or is not text: put a value that starts with {, [ or ? in quotes"},
	{`(invalid Yaml document separator): `, "$1: only a comment may follow ---"},
	{`literal sources \[`, "a generator's literals must each be KEY=VALUE"},
	{`line \[[\d ]*\] has invalid utf8 bytes`, "a line is not UTF-8"},
}

// withoutQuotations words an error in reading manifests without their text. It is not yet known which are Secrets.
func withoutQuotations(text string) string {
	for _, complaint := range quotingComplaints {
		text = regexp.MustCompile(`(?s)(?:`+complaint.pattern+`).*`).ReplaceAllString(text, complaint.instead)
	}
	return text
}

// withoutValues hides a Secret's old and new values in a message. Admission may quote one as text or as base64.
func (s *step) withoutValues(text string) string {
	if s.kind() != "Secret" {
		return text
	}
	wanted, _ := s.edit.wanted(nil)
	var forms []string
	for _, values := range []any{contentOf(wanted)["data"], contentOf(s.seen)["data"]} {
		values, _ := values.(map[string]any)
		for _, value := range values {
			written, _ := value.(string)
			forms = append(forms, written)
			if decoded, err := base64.StdEncoding.DecodeString(written); err == nil {
				forms = append(forms, string(decoded))
			}
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) }) // one value may hold another
	for _, form := range forms {
		if quoted := strconv.Quote(form); len(form) >= minSecretLength {
			text = strings.NewReplacer(form, "(hidden)", quoted[1:len(quoted)-1], "(hidden)").Replace(text)
		}
	}
	return text
}
