package kube

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
)

// RetryRaced repeats a read and a write, a few times, while another writer gets in between. It returns the last
// try's error. client-go's own result is nil after a timeout or a cancellation, as if the write had been made.
func RetryRaced(try func() error) (err error) {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	_ = retry.OnError(retry.DefaultRetry, raced, func() error {
		err = try()
		return err
	})
	return err
}
