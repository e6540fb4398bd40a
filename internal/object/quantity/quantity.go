// Package quantity reads quantities from text that may be anything.
package quantity

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Parse reads a quantity that has a digit, at most 40 characters and an exponent of at most two digits. Reading or
// adding 1e-999999999 takes minutes, and a commit's hash can look like that.
func Parse(text string) (resource.Quantity, bool) {
	if len(text) > 40 || text == "" || strings.Trim(text[:1], "0123456789+-.") != "" || !strings.ContainsAny(text, "0123456789") {
		return resource.Quantity{}, false
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 && len(strings.TrimLeft(text[at+1:], "+-")) > 2 {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil
}
