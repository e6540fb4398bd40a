package opensearch

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/klog/v2"
)

// mappingVersion is in the index's name. A change to a field or to what it means needs a new version, which workers
// then build from the members. A new field can be added in place, as AddFactFields does.
const mappingVersion = 1

// mapping has every field of objects, tombstones and records. Keys that users choose are values here, never fields.
const mapping = `{"dynamic": "strict", "properties": {
	"generation": {"type": "keyword"},
	"cluster":    {"type": "keyword"},
	"resource":   {"type": "keyword"},
	"kind":       {"type": "keyword"},
	"namespace":  {"type": "keyword"},
	"name":       {"type": "keyword"},
	"created":    {"type": "long"},
	"status":     {"type": "keyword", "index": false},
	"labels":     {"type": "keyword", "doc_values": false},
	"labelKeys":  {"type": "keyword", "doc_values": false},
	"fields":     {"type": "keyword", "doc_values": false},
	"owners":     {"type": "keyword", "doc_values": false},
	"text":       {"type": "keyword", "doc_values": false},
	"payload":    {"type": "binary"},
	"pod":        ` + factsMapping + `,

	"deleted":    {"type": "long"},

	"recordOf":   {"type": "keyword"},
	"recordID":   {"type": "keyword"},
	"record":     {"type": "object", "enabled": false}
}}`

const factsMapping = `{"properties": {
	"formats":    {"type": "keyword"},
	"images":     {"type": "keyword", "index": false},
	"node":       {"type": "keyword", "index": false},
	"cpuHigh":    {"type": "long", "index": false},
	"cpuLow":     {"type": "long", "index": false},
	"memoryHigh": {"type": "long", "index": false},
	"memoryLow":  {"type": "long", "index": false},

	"state":      {"type": "keyword", "doc_values": false},
	"restarted":  {"type": "long"},
	"backend":    {"type": "keyword", "index": false}
}}`

// AddFactFields gives an index the fields for pods' facts, which one from an earlier release lacks. It looks first,
// since that takes only the right to read.
func (c *Client) AddFactFields(ctx context.Context) error {
	var reply struct{ Fields map[Field]any }
	if err := c.Do(ctx, http.MethodGet, "/"+c.Index()+"/_field_caps?fields="+string(formats), nil, &reply); err == nil && reply.Fields[formats] != nil {
		return nil
	}
	return c.Do(ctx, http.MethodPut, "/"+c.Index()+"/_mapping", []byte(`{"properties": {"pod": `+factsMapping+`}}`), nil)
}

// CreateIndex makes the index and its alias, unless the index is there. Every write demands the alias, so that
// OpenSearch never replaces a lost index by one with a mapping of its own guessing.
func (c *Client) CreateIndex(ctx context.Context, shards int) error {
	for wanted := (settings{shards: shards, copies: 2, refresh: time.Second}); ; {
		body := fmt.Appendf(nil, `{"aliases": {%q: {}}, "mappings": %s, "settings": %s}`, c.Index(), mapping, wanted.encode())
		err := c.Do(ctx, http.MethodPut, "/"+c.Index()+"-objects", body, nil)
		refusal := refusalIn(err)
		if refusal.Type == "resource_already_exists_exception" {
			return nil
		}
		next := wanted.meeting(refusal.Reason)
		if next == wanted {
			return err
		}
		klog.FromContext(ctx).Info("OpenSearch refuses the index's settings, so others are tried", "refusal", err, "settings", next.encode())
		wanted = next
	}
}

// Refresh makes all that has been written searchable.
func (c *Client) Refresh(ctx context.Context) error {
	var reply shards
	err := c.Do(ctx, http.MethodPost, "/"+c.Index()+"/_refresh", nil, &reply)
	if err == nil && reply.Shards.Failed > 0 {
		return fmt.Errorf("OpenSearch could not refresh %d shards", reply.Shards.Failed)
	}
	return err
}
