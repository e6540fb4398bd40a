package oci

import (
	"archive/tar"
	"io"
)

// file is an entry of a tar archive. A name that ends in a slash makes it a folder.
type file struct {
	name string
	mode int64
	data []byte
}

// writeTar leaves every time and owner at zero, so that the archive depends on the files alone.
func writeTar(w io.Writer, files []file) error {
	archive := tar.NewWriter(w)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.data))}); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
