package table

// IsNeverPrinted reports whether a field of a row's metadata is one that kubectl has no way to show in a table. For
// custom columns and for sorting, it asks for whole objects.
func IsNeverPrinted(field string) bool {
	switch field {
	case "managedFields", "ownerReferences", "generateName", "generation", "finalizers":
		return true
	}
	return false
}
