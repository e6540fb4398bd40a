// Package helm reads the records that Helm keeps of its releases. It keeps nothing of their values. It does no I/O.
package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Selector picks the records of the revisions that still matter.
const Selector = "owner=helm,status!=superseded"

// These bound a record once it is decompressed, and the kinds that are kept of its manifest.
const maxRecordBytes, maxKinds = 32 << 20, 500

// Revision is one revision of a release.
type Revision struct {
	searchv1alpha1.Release
	// Kinds are those in its manifest.
	Kinds []schema.GroupVersionKind
	// Err is set if only what the labels say is known.
	Err error
}

// Read reads the Secret, or else the ConfigMap, that holds a revision. It reports false for another object of Helm's.
func Read(object string, isSecret bool) (Revision, bool) {
	meta := gjson.Get(object, "metadata")
	r := Revision{Release: searchv1alpha1.Release{
		Namespace: strings.Clone(meta.Get("namespace").Str), Name: strings.Clone(meta.Get("labels.name").Str), Status: strings.Clone(meta.Get("labels.status").Str),
	}}
	r.Revision, _ = strconv.ParseInt(meta.Get("labels.version").Str, 10, 64)
	stored := gjson.Get(object, "data.release")
	if !stored.Exists() || r.Name == "" {
		return r, false
	}
	record, err := decode(stored.Str, isSecret)
	if err != nil {
		r.Err = errors.New("its record cannot be decoded, or is larger than 32 MiB")
		return r, true
	}
	chart := record.Get("chart.metadata")
	r.Chart, r.Version, r.AppVersion = brief(chart.Get("name").Str), brief(chart.Get("version").Str), brief(chart.Get("appVersion").Str)
	if at := record.Get("info.last_deployed").Time(); !at.IsZero() {
		r.Updated = new(metav1.NewTime(at))
	}
	r.Kinds = kindsIn(record.Get("manifest").Str)
	return r, true
}

// brief copies the start of a text. Whoever can write a record chooses its length.
func brief(text string) string { return fmt.Sprintf("%.253s", text) }

func decode(stored string, isSecret bool) (gjson.Result, error) {
	var text io.Reader = strings.NewReader(stored)
	if isSecret {
		text = base64.NewDecoder(base64.StdEncoding, text)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, text))
	if err != nil {
		return gjson.Result{}, err
	}
	var record bytes.Buffer
	if _, err := io.CopyN(&record, unzipped, maxRecordBytes); !errors.Is(err, io.EOF) {
		return gjson.Result{}, errors.Join(err, io.ErrShortBuffer)
	}
	return gjson.Parse(rawjson.View(record.Bytes())), nil
}

// typeLine is a document's separator, or one of the two keys at its top that tell its type.
var typeLine = regexp.MustCompile(`^(?:---|["']?(apiVersion|kind)["']?:\s*["']?([\w./-]+))`)

func kindsIn(manifest string) (kinds []schema.GroupVersionKind) {
	seen, document := map[schema.GroupVersionKind]bool{}, map[string]string{}
	for line := range strings.Lines(manifest + "\n---") {
		if match := typeLine.FindStringSubmatch(line[:min(len(line), 300)]); match != nil && match[1] != "" {
			document[match[1]] = brief(match[2])
		} else if match != nil {
			if kind := schema.FromAPIVersionAndKind(document["apiVersion"], document["kind"]); kind.Kind != "" && !seen[kind] && len(kinds) < maxKinds {
				seen[kind], kinds = true, append(kinds, kind)
			}
			clear(document)
		}
	}
	return kinds
}

// Latest keeps, of the revisions that it is given, the latest of each release.
type Latest map[[2]string]Revision

// Add offers it a revision.
func (l Latest) Add(r Revision) {
	if key := [2]string{r.Namespace, r.Name}; r.Revision >= l[key].Revision {
		l[key] = r
	}
}
