package table

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// A clock finds the moment that a cell counts from, and the text around the duration. It returns the zero time
// for a cell that stands still.
type clock func(cell string, object rawjson.Object) (before string, since time.Time, after string)

func clockFor(resource schema.GroupResource, column string, datePaths map[string]string) clock {
	if path, ok := datePaths[column]; ok {
		return jsonPathClock(path)
	}
	switch resource.String() + " " + column {
	case "pods Restarts":
		return restartsClock
	case "events Last Seen", "events.events.k8s.io Last Seen":
		return firstOf("series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp",
			"firstTimestamp", "deprecatedFirstTimestamp", "eventTime")
	case "events First Seen", "events.events.k8s.io First Seen":
		return firstOf("firstTimestamp", "deprecatedFirstTimestamp", "eventTime")
	case "jobs.batch Duration":
		return jobClock
	case "cronjobs.batch Last Schedule":
		return firstOf("status.lastScheduleTime")
	}
	if column == "Age" {
		return ageClock
	}
	return nil
}

var durationCell = regexp.MustCompile(`^((\d+[smhdy])+|<invalid>|<unknown>)$`)

// ageClock leaves alone a cell that is no duration, since a CRD may call any column Age.
func ageClock(cell string, object rawjson.Object) (string, time.Time, string) {
	if !durationCell.MatchString(cell) {
		return "", time.Time{}, ""
	}
	return "", object.Get("metadata.creationTimestamp").Time(), ""
}

func firstOf(paths ...string) clock {
	return func(_ string, object rawjson.Object) (string, time.Time, string) {
		for _, path := range paths {
			if t := object.Get(path).Time(); !t.IsZero() {
				return "", t, ""
			}
		}
		return "", time.Time{}, ""
	}
}

func jobClock(_ string, job rawjson.Object) (string, time.Time, string) {
	if job.Get("status.completionTime").Str != "" {
		return "", time.Time{}, ""
	}
	return "", job.Get("status.startTime").Time(), ""
}

// restartsClock reads "3 (5m ago)". Once a pod is initialized, init containers count only if they are sidecars.
func restartsClock(cell string, pod rawjson.Object) (string, time.Time, string) {
	count, _, timed := strings.Cut(cell, " (")
	if !timed || strings.Trim(count, "0123456789") != "" {
		return "", time.Time{}, ""
	}
	var last time.Time
	consider := func(status gjson.Result) {
		if t := status.Get("lastState.terminated.finishedAt").Time(); t.After(last) {
			last = t
		}
	}
	for _, status := range pod.Get("status.containerStatuses").Array() {
		consider(status)
	}
	initializing := pod.Get(`status.conditions.#(type=="Initialized").status`).Str == "False"
	sidecars := map[string]bool{}
	for _, name := range pod.Get(`spec.initContainers.#(restartPolicy=="Always")#.name`).Array() {
		sidecars[name.Str] = true
	}
	for _, status := range pod.Get("status.initContainerStatuses").Array() {
		if initializing || sidecars[status.Get("name").Str] {
			consider(status)
		}
	}
	return count + " (", last, " ago)"
}

var plainPath = regexp.MustCompile(`^(\.[A-Za-z]\w*)+$`)

func jsonPathClock(path string) clock {
	if plainPath.MatchString(path) {
		return firstOf(path[1:])
	}
	return func(_ string, object rawjson.Object) (string, time.Time, string) {
		return "", findTime(path, object), ""
	}
}

// findTime evaluates a JSONPath with filters, which needs a decoded object. Few CRDs have one in a date column.
func findTime(path string, object rawjson.Object) time.Time {
	finder := jsonpath.New("date").AllowMissingKeys(true)
	if finder.Parse("{"+path+"}") != nil {
		return time.Time{}
	}
	decoded := map[string]any{}
	for _, field := range object {
		var value any
		if strings.Contains(path, field.Key.Str) && json.Unmarshal(rawjson.Bytes(field.Value.Raw), &value) == nil {
			decoded[field.Key.Str] = value
		}
	}
	results, err := finder.FindResults(decoded)
	if err != nil || len(results) == 0 || len(results[0]) == 0 {
		return time.Time{}
	}
	text, _ := results[0][0].Interface().(string)
	t, _ := time.Parse(time.RFC3339, text)
	return t
}
