package drift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Masker lets the copies of one Secret be compared by value, with nothing of a value in the result: not even a hash,
// which would give a weak password away. The zero value is ready to use.
type Masker struct {
	seen map[string][]string
}

// Mask adds data to a Secret that has been stripped of it. Each value is replaced by its number among those of its key.
func (m *Masker) Mask(stripped string, data gjson.Result) string {
	if m.seen == nil {
		m.seen = map[string][]string{}
	}
	out := append(rawjson.AppendKey([]byte(strings.TrimSuffix(stripped, "}")), `"data"`), '{')
	for key, value := range data.ForEach {
		if !slices.Contains(m.seen[key.Str], value.Str) {
			m.seen[key.Str] = append(m.seen[key.Str], value.Str)
		}
		out = fmt.Appendf(rawjson.AppendKey(out, key.Raw), `"(hidden value %d)"`, slices.Index(m.seen[key.Str], value.Str)+1)
	}
	if len(data.Map()) == 0 {
		return strings.Clone(stripped)
	}
	return string(out) + "}}"
}
