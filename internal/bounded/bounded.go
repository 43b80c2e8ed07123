// Package bounded refuses replies and files that are too large to hold in memory. docs/limits.md lists the limits.
package bounded

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
)

// MiB is a limit.
type MiB int

// Bytes returns the largest size that is accepted.
func (m MiB) Bytes() int64 { return int64(m) << 20 }

// TooLargeError is a refusal.
type TooLargeError struct {
	What  string
	Limit MiB
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s is larger than decom's limit of %d MiB", e.What, e.Limit)
}

// Body returns all of a reply or none of it, since a part can pass for a shorter list. The limit holds after
// decompression.
func Body(reply *http.Response, limit MiB) ([]byte, error) {
	if reply.ContentLength <= limit.Bytes() {
		body, err := io.ReadAll(io.LimitReader(reply.Body, limit.Bytes()+1))
		if err != nil {
			return nil, fmt.Errorf("reading the reply: %w", err)
		}
		if int64(len(body)) <= limit.Bytes() {
			return body, nil
		}
	}
	return nil, &TooLargeError{"the reply", limit}
}

// Buffer moves a reply's body into memory, for an SDK that would read any amount. It closes the original.
func Buffer(reply *http.Response, limit MiB) error {
	body, err := Body(reply, limit)
	_ = reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// Transport fails a request whose reply is too large, so that no client acts on its status alone.
type Transport struct {
	Next  http.RoundTripper
	Limit MiB
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.Next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err := Buffer(reply, t.Limit); err != nil {
		return nil, err
	}
	return reply, nil
}

// largestFile leaves room for a kubeconfig of a few thousand clusters.
const largestFile MiB = 16

// Files checks files that a library is about to read whole. One that is missing is left to that library, and so is
// a pipe, which can be read only once.
func Files(paths ...string) error {
	for _, path := range paths {
		switch info, _ := os.Stat(path); {
		case info == nil:
		case info.Mode().IsRegular() && info.Size() > largestFile.Bytes():
			return &TooLargeError{path, largestFile}
		case info.Mode()&os.ModeDevice != 0 && !isNull(info):
			return fmt.Errorf("%s is a device, which may never end", path)
		}
	}
	return nil
}

func isNull(file os.FileInfo) bool {
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(file, null)
}
