package host

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAConditionKeepsItsTimeUntilItsStatusChanges(t *testing.T) {
	object := &metav1.ObjectMeta{Generation: 3}
	before := []metav1.Condition{notReady("Unreachable", "refused")}
	before[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))

	same := stamp(object, before, notReady("BadCredentials", "rejected"))[0]
	if same.LastTransitionTime != before[0].LastTransitionTime || same.Reason != "BadCredentials" || same.ObservedGeneration != 3 {
		t.Errorf("with the same status: %+v", same)
	}
	if changed := stamp(object, before, ready("it answers"))[0]; changed.LastTransitionTime == before[0].LastTransitionTime {
		t.Errorf("with another status: %+v", changed)
	}
	if before[0].Reason != "Unreachable" {
		t.Error("the lister's object was changed")
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	message := stamp(&metav1.ObjectMeta{}, nil, notReady("Unreachable", "x%s", strings.Repeat("é", 40_000)))[0].Message
	if !utf8.ValidString(message) || utf8.RuneCountInString(message) != maxMessage {
		t.Errorf("the message has %d bytes, and ends in %q", len(message), message[len(message)-4:])
	}
}
