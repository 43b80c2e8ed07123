package main

import (
	"context"
	"errors"
	"io"

	"github.com/decom/decom/lab"
)

func upGardener(context.Context, *lab.Lab, upOptions, io.Writer) (site, error) {
	return site{}, errors.ErrUnsupported
}
