package podfacts

import (
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	"fleetlens.io/fleetlens/test/workload"
)

func factsOf(f *Finder, pod string) Facts {
	return f.Of(rawjson.Split(nil, pod), gjson.Get(pod, "metadata.annotations"))
}

func TestPodsOfOneTemplateShareTheirFacts(t *testing.T) {
	f := &Finder{}
	first := factsOf(f, string(workload.Pod{Member: 0, Index: 0}.AppendJSON(nil)))
	second := factsOf(f, string(workload.Pod{Member: 1, Index: 1}.AppendJSON(nil)))
	if first.Containers != second.Containers || first.Requests != second.Requests || first.Annotations != second.Annotations || first.OwnBytes == 0 || second.OwnBytes != 0 {
		t.Errorf("%+v and %+v share too little", first, second)
	}
}

func TestOnlyAPodThatRunsWithNothingAgainstItIsSteady(t *testing.T) {
	const (
		ready     = `"phase":"Running","conditions":[{"type":"Initialized","status":"True"},{"type":"Ready","status":"True"}]`
		running   = `{"state":{"running":{"startedAt":"2026-01-01T00:00:00Z"}},"lastState":{}}`
		restarted = `{"state":{"running":{"startedAt":"2026-01-02T00:00:00Z"}},"lastState":{"terminated":{"exitCode":1}}}`
		passed    = `{"state":{"terminated":{"exitCode":0}}}`
	)
	restart := uint32(time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC).Unix())
	for status, want := range map[string]Progress{
		`"phase":"Succeeded"`: {State: Succeeded},
		`"phase":"Failed"`:    {},
		`"phase":"Running","conditions":[{"type":"Ready","status":"False"}]`:                      {},
		ready + `,"containerStatuses":[` + running + `],"initContainerStatuses":[` + passed + `]`: {State: Steady},
		ready + `,"containerStatuses":[` + restarted + `, ` + running + `]`:                       {restart, Steady},
		ready + `,"initContainerStatuses":[` + restarted + `]`:                                    {restart, Steady},
		ready + `,"containerStatuses":[` + running + `,` + passed + `]`:                           {},
		ready + `,"containerStatuses":[{"state":{"waiting":{}}}]`:                                 {},
		ready + `,"initContainerStatuses":[{"state":{"terminated":{"exitCode":2}}}]`:              {},
	} {
		if got := factsOf(&Finder{}, `{"status":{`+status+`}}`).Progress; got != want {
			t.Errorf("%s: got %+v, want %+v", status, got, want)
		}
	}
}
