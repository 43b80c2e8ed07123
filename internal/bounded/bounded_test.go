package bounded_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/bounded"
)

func TestTheLimitIsExact(t *testing.T) {
	for size, fits := range map[int]bool{0: true, 1 << 20: true, 1<<20 + 1: false} {
		for _, declared := range []int64{int64(size), -1} {
			body, err := bounded.Body(&http.Response{ContentLength: declared, Body: io.NopCloser(strings.NewReader(strings.Repeat("x", size)))}, 1)
			if fits {
				require.NoError(t, err)
				assert.Len(t, body, size)
			} else {
				assert.EqualError(t, err, "the reply is larger than decom's limit of 1 MiB")
				assert.Empty(t, body)
			}
		}
	}
}

func TestAReplyThatBreaksOffIsNoShorterReply(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("{}"), iotest.ErrReader(io.ErrUnexpectedEOF))
	body, err := bounded.Body(&http.Response{Body: io.NopCloser(broken)}, 1)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, body)
}
