package podfacts

import (
	"math"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// State is one of the two states that most pods are in, or neither.
type State uint8

const (
	// Unsettled is a pod of which only its JSON can say how it is doing.
	Unsettled State = iota
	// Steady is a pod that is Running and Ready, and whose containers all run, but for init containers that have passed.
	Steady
	// Succeeded is a pod in that phase.
	Succeeded
)

// Progress is how far a pod has come.
type Progress struct {
	restarted uint32 // in Unix seconds
	State     State
}

// Restarted returns when the last container of a Steady pod that has run before was started again. It is long ago if none has.
func (p Progress) Restarted() time.Time { return time.Unix(int64(p.restarted), 0) }

func progressOf(status rawjson.Object) Progress {
	var room [16]rawjson.Field
	if phase := status.Get("phase").Str; phase == "Succeeded" {
		return Progress{State: Succeeded}
	} else if phase != "Running" || status.Get("conditions").Get(`#(type=="Ready").status`).Str != "True" {
		return Progress{}
	}
	steady := Progress{State: Steady}
	for _, list := range [...]string{"initContainerStatuses", "containerStatuses"} {
		rest, isList := strings.CutPrefix(status.Get(list).Raw, "[")
		for rest = rawjson.Next(rest); isList && rawjson.More(rest); rest = rawjson.Next(rest) {
			var item string
			item, rest = rawjson.Cut(rest)
			container := rawjson.Split(room[:0], item)
			state := container.Get("state")
			if ended := state.Get("terminated"); state.Get("waiting").Exists() || ended.Exists() && (list == "containerStatuses" || ended.Get("exitCode").Int() != 0) {
				return Progress{}
			}
			if container.Get("lastState").Get("terminated").Exists() {
				steady.restarted = max(steady.restarted, unixOf(state.Get("running.startedAt")))
			}
		}
	}
	return steady
}

// unixOf rounds up, so that a time is never taken for older than it is.
func unixOf(moment gjson.Result) uint32 {
	return uint32(min(max(moment.Time().Add(time.Second-1).Unix(), 0), math.MaxUint32))
}
