package rollout

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// minSecretLength keeps a value such as "1" from garbling the words of a message.
const minSecretLength = 4

// withoutSecrets takes a Secret's values out of an error, since a cluster quotes a value that it cannot read.
func (s *step) withoutSecrets(err error) error {
	if err == nil || s.kind() != "Secret" {
		return err
	}
	wanted, _ := s.edit.wanted(nil)
	for _, key := range []string{"data", "stringData"} {
		values, isMap := contentOf(wanted)[key].(map[string]any)
		if contentOf(wanted)[key] != nil && !isMap {
			return errors.New("its " + key + " must be a map of strings")
		}
		for name, value := range values {
			if _, isText := value.(string); !isText && value != nil {
				return fmt.Errorf("its %s[%s] must be a string: put it in quotes", key, name)
			}
		}
	}
	if text := s.withoutValues(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// withoutValues hides a Secret's old and new values in a message. Admission may quote one as text or as base64.
func (s *step) withoutValues(text string) string {
	if s.kind() != "Secret" {
		return text
	}
	wanted, _ := s.edit.wanted(nil)
	var forms []string
	for _, values := range []any{contentOf(wanted)["data"], contentOf(wanted)["stringData"], contentOf(s.seen)["data"]} {
		values, _ := values.(map[string]any)
		for _, value := range values {
			written, _ := value.(string)
			forms = append(forms, written, base64.StdEncoding.EncodeToString([]byte(written)))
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
