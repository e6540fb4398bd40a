package fleet

import (
	"cmp"
	"net/http"
	"strconv"

	"k8s.io/apiserver/pkg/storage"
)

// ParseVersion reads a request's resourceVersion. None is 0.
func ParseVersion(text string) (int64, error) {
	version, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		return 0, Errorf(http.StatusBadRequest, "invalid resource version %.64q: it must be a number from an earlier reply", text)
	}
	return int64(version), nil
}

// RefuseFuture answers as kube-apiserver does for a version that it has not reached. Waiting, as that does
// first, could not help: every version comes from this server.
func (f *Fleet) RefuseFuture(version int64) error {
	if current := f.cache.Version(); version > current {
		return storage.NewTooLargeResourceVersionError(uint64(version), uint64(current), 0)
	}
	return nil
}
