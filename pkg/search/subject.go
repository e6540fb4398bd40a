package search

import (
	"iter"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/object/table"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// item is an object that the caller may see.
type item struct {
	*cache.Entry
	collection *cache.Collection
}

// subject is the object that a query is looking at. It is the only way from a query's reply to an object's JSON.
type subject struct {
	item
	now    time.Time
	json   string
	buffer []byte
	// opened is the half that is in the buffer while json is empty, if one is.
	opened half
	// hidesSecrets is the query's hideSecrets.
	hidesSecrets bool
	// lacksText is set once the object has been opened, if hideSecrets has hidden more of it than a Secret's data.
	lacksText bool
}

func (s *subject) turn(to item) { s.item, s.json, s.opened, s.lacksText = to, "", bothHalves, false }

// JSON returns the object, which for a Secret has no values. It is valid until the next turn.
func (s *subject) JSON() string {
	if s.json == "" {
		s.buffer = s.AppendJSON(s.buffer[:0], s.collection.Version(s.Entry))
		s.json = rawjson.View(s.buffer)
		if s.hidesSecrets {
			s.json, s.lacksText = change.ShownAndLost(s.Source().Kind.Kind, s.json)
		} else if s.isSecret() {
			s.json = rawjson.View(appendWithout(nil, gjson.Parse(s.json), secretValues))
		}
	}
	return s.json
}

func (s *subject) isSecret() bool {
	kind := &s.Source().Kind
	return kind.Group == "" && kind.Kind == "Secret"
}

// half is one of the two blocks that an object is stored in, or both.
type half int

const (
	bothHalves half = iota
	frontHalf       // up to the end of the metadata
	backHalf
)

// open is JSON for a reader who expects to need only half of the object's fields. It may return more, and what it
// returns is valid until the next call of either.
func (s *subject) open(only half) string {
	if only == bothHalves || s.json != "" || s.hidesSecrets || s.isSecret() {
		return s.JSON()
	}
	if s.opened != only && only == frontHalf {
		s.buffer = s.AppendFront(s.buffer[:0], s.collection.Version(s.Entry))
	} else if s.opened != only {
		s.buffer = s.AppendBack(s.buffer[:0])
	}
	s.opened = only
	return rawjson.View(s.buffer)
}

// cuts names the fields to drop, with nil, or to drop fields from.
type cuts map[string]cuts

// secretValues are where a Secret's values are, and where tools are known to copy them.
var secretValues = cuts{"data": nil, "stringData": nil, "metadata": {"annotations": {
	corev1.LastAppliedConfigAnnotation: nil, "kapp.k14s.io/original": nil, "objectset.rio.cattle.io/applied": nil,
	"banzaicloud.com/last-applied": nil, "openshift.io/token-secret.value": nil,
}}}

func appendWithout(dst []byte, object gjson.Result, drop cuts) []byte {
	dst = append(dst, '{')
	for key, value := range object.ForEach {
		if below, named := drop[key.Str]; !named {
			dst = append(rawjson.AppendKey(dst, key.Raw), value.Raw...)
		} else if below != nil {
			dst = appendWithout(rawjson.AppendKey(dst, key.Raw), value, below)
		}
	}
	return append(dst, '}')
}

func (s *subject) Cells() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for name, cell := range s.Row().Cells() {
			if !yield(name, s.shown(cell).JSON(s.now)) {
				return
			}
		}
	}
}

func (s *subject) cell(name string) table.Cell { return s.shown(s.Row().Cell(name)) }

// shown applies hideSecrets to a cell, which may quote a Secret as the message of an Event about a failed apply does.
func (s *subject) shown(cell table.Cell) table.Cell {
	if s.hidesSecrets {
		return table.Cell(change.Shown("", string(cell)))
	}
	return cell
}

// quotesSecret reports whether a field selector has a value that hideSecrets hides. The stores select by what they hold,
// hidden or not, so such a selector would test a guess.
func quotesSecret(fieldSelector string) bool {
	selector, err := fields.ParseSelector(fieldSelector) // plan.pick reports an error
	return err == nil && slices.ContainsFunc(selector.Requirements(), func(r fields.Requirement) bool { return change.ShownText(r.Value) != r.Value })
}

// hideQuotedSecrets applies hideSecrets to the messages that a survey has taken from objects.
func hideQuotedSecrets(status *searchv1alpha1.QueryStatus) {
	for i := range status.Problems {
		p := &status.Problems[i]
		p.Message, p.Cause = change.ShownText(p.Message), change.ShownText(p.Cause)
	}
	for i := range status.Findings {
		status.Findings[i].Message = change.ShownText(status.Findings[i].Message)
	}
}
