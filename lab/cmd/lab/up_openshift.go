package main

import (
	"context"
	"errors"
	"io"

	"github.com/decom/decom/lab"
)

func upOpenShift(context.Context, *lab.Lab, upOptions, io.Writer) (site, error) {
	return site{}, errors.ErrUnsupported
}
