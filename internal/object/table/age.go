package table

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

// ageForms are the units in which Kubernetes writes an age that is below a limit.
var ageForms = [...]struct {
	below, major, minor time.Duration
	letters             string
}{
	{2 * time.Minute, time.Second, 0, "s"},
	{10 * time.Minute, time.Minute, time.Second, "ms"},
	{3 * time.Hour, time.Minute, 0, "m"},
	{8 * time.Hour, time.Hour, time.Minute, "hm"},
	{2 * day, time.Hour, 0, "h"},
	{8 * day, day, time.Hour, "dh"},
	{2 * year, day, 0, "d"},
	{8 * year, year, day, "yd"},
}

// appendAge appends what duration.HumanDuration returns. Its Sprintf would be a third of the cost of a row's cells.
func appendAge(dst []byte, age time.Duration) []byte {
	for i := range ageForms {
		form := &ageForms[i]
		if age < 0 || age >= form.below {
			continue
		}
		dst = append(strconv.AppendInt(dst, int64(age/form.major), 10), form.letters[0])
		if rest := age % form.major; form.minor > 0 && rest >= form.minor {
			dst = append(strconv.AppendInt(dst, int64(rest/form.minor), 10), form.letters[1])
		}
		return dst
	}
	return append(dst, duration.HumanDuration(age)...)
}
