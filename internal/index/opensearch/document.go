package opensearch

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/object/podfacts"
	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/internal/query/fulltext"
)

// maxTermBytes is more than any valid label takes. Fields and owners' UIDs have no limit, and Lucene's terms do.
const maxTermBytes = 1024

// The options are constant, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10), zstd.WithEncoderConcurrency(4))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*member.MaxReplyBytes))
		return d
	})
)

// ResourceName is how documents and records name a resource, as in apps/v1/deployments and v1/pods.
func ResourceName(gvr schema.GroupVersionResource) string {
	return gvr.GroupVersion().String() + "/" + gvr.Resource
}

// Term is how a label or a selectable field is indexed.
func Term(key, value string) string { return Bounded(key + "=" + value) }

// Bounded returns a term as it is indexed: itself, or a hash if it is long.
func Bounded(term string) string {
	if len(term) <= maxTermBytes {
		return term
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(term)))
}

// Unpack returns the object and the Table cells in a document's payload, as the member sent them.
func Unpack(payload []byte) (object, cells []byte, err error) {
	plain, err := decompressor().DecodeAll(payload, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("a document's payload is damaged: %w", err)
	}
	cells, object, _ = bytes.Cut(plain, []byte{0}) // JSON text has no such byte
	return object, cells, nil
}

// Operation is the two lines of a bulk request that write one document. It takes effect only if its version, which
// comes from the member, is above the document's. So operations may be repeated, and arrive in any order.
type Operation []byte

// Generation is one list of a stream, and the changes since. Its documents are its own: the next list is written
// beside them, and no write that was meant for one generation can touch another.
type Generation struct {
	ID       string
	Resource string
	Source   *cache.Source
	// Facts is set for pods whose documents get facts, which the index must have the fields for.
	Facts *podfacts.Finder
}

// Put returns the operation that stores an object, given its entry from the generation's source.
func (g *Generation) Put(e *cache.Entry, object, cells []byte) (Operation, error) {
	if kind := g.Source.Kind; kind.Group == "" && kind.Kind == "Secret" {
		return nil, errors.New("a Secret is never indexed")
	}
	payload := compressor().EncodeAll(bytes.Join([][]byte{cells, object}, []byte{0}), make([]byte, 0, len(object)/2))
	op, err := g.begin(make([]byte, 0, 2048+base64.StdEncoding.EncodedLen(len(payload))), e, 0)
	if err != nil {
		return nil, err
	}
	var labels, keys, fields, owners []string
	for key, value := range e.Labels().All {
		labels, keys = append(labels, Term(key, value)), append(keys, Bounded(key))
	}
	for _, field := range g.Source.Fields {
		value, _ := e.Field(field.Name)
		fields = append(fields, Term(field.Name, value))
	}
	for uid := range e.Owners() {
		owners = append(owners, Bounded(uid))
	}
	op = append(op, '{')
	for _, field := range [...][2]string{
		{`"generation"`, g.ID}, {`"cluster"`, e.Cluster()}, {`"resource"`, g.Resource},
		{`"kind"`, g.Source.Kind.Kind}, {`"namespace"`, e.Namespace()}, {`"name"`, e.Name()},
	} {
		op = rawjson.AppendString(rawjson.AppendKey(op, field[0]), field[1])
	}
	op = strconv.AppendInt(rawjson.AppendKey(op, `"created"`), e.Created().Unix(), 10)
	if status := StatusOf(e); status != "" {
		op = rawjson.AppendString(rawjson.AppendKey(op, `"status"`), status)
	}
	op = appendList(op, `"labels"`, labels)
	op = appendList(op, `"labelKeys"`, keys)
	op = appendList(op, `"fields"`, fields)
	op = appendList(op, `"owners"`, owners)
	op = appendList(op, `"text"`, fulltext.Terms(e, rawjson.View(object)))
	if g.Facts != nil {
		op = appendFacts(op, g.Facts, e, object)
	}
	return append(base64.StdEncoding.AppendEncode(append(op, `,"payload":"`...), payload), "\"}\n"...), nil
}

// Delete returns the operation that replaces an object by a tombstone, which no query finds. OpenSearch's own delete
// forgets its version after a minute, and creates a lost index even when told to demand an alias.
func (g *Generation) Delete(e *cache.Entry, now time.Time) (Operation, error) {
	op, err := g.begin(nil, e, 1)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(op, "{\"deleted\":%d}\n", now.Unix()), nil
}

// begin appends an operation's first line. Some servers report a deletion with the version of the last state, so
// a tombstone gets one more. Its removal takes another, and both must stay below the member's next version.
func (g *Generation) begin(dst []byte, e *cache.Entry, deleted uint64) ([]byte, error) {
	version, err := strconv.ParseUint(e.MemberVersion(), 10, 61)
	if err != nil {
		return nil, fmt.Errorf("its resourceVersion %.40q is not a number below 2^61, so its changes cannot be ordered", e.MemberVersion())
	}
	key := sha256.Sum256([]byte(e.Namespace() + "/" + e.Name()))
	dst = base64.RawURLEncoding.AppendEncode(append(append(dst, `{"index":{"_id":"`...), g.ID...), key[:18])
	dst = strconv.AppendUint(append(dst, `","version_type":"external","version":`...), 4*version+deleted, 10)
	return append(dst, "}}\n"...), nil
}

func appendList(dst []byte, quotedKey string, items []string) []byte {
	dst = append(rawjson.AppendKey(dst, quotedKey), '[')
	for _, item := range items {
		dst = rawjson.AppendString(rawjson.AppendComma(dst), item)
	}
	return append(dst, ']')
}
