package table

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

// Single is a member's reply, or watch event, about one object that was asked for as a Table.
type Single struct {
	// Columns is empty in all but the first event of a watch. It is, like Cells, if the member ignored the request
	// for a Table.
	Columns       []metav1.TableColumnDefinition
	Object, Cells string
}

// ReadSingle takes apart a Table of one row. Any other JSON is the object itself.
func ReadSingle(text string) (Single, error) {
	var room [8]rawjson.Field
	fields := rawjson.Split(room[:0], text)
	if fields.Get("kind").Str != "Table" || !strings.HasPrefix(fields.Get("apiVersion").Str, metav1.GroupName+"/") {
		return Single{Object: text}, nil
	}
	var single Single
	if columns := fields.Get("columnDefinitions"); columns.IsArray() {
		if err := json.Unmarshal(rawjson.Bytes(columns.Raw), &single.Columns); err != nil {
			return Single{}, err
		}
	}
	// Split stops at the end of the first row.
	fields = rawjson.Split(room[:0], strings.TrimPrefix(fields.Get("rows").Raw, "["))
	single.Object, single.Cells = fields.Get("object").Raw, fields.Get("cells").Raw
	return single, nil
}
