package aws

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/decom/decom/internal/bounded"
	"github.com/decom/decom/internal/teardown"
)

const (
	largestReply = bounded.MiB(16)
	// maxPages ends a list that always has another page.
	maxPages = 100
)

// screen puts a check between the network and the SDK's parser. Of several, the last to be added is the first to run.
func screen(stack *middleware.Stack, name string, check func(*http.Response) error) error {
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc(name, func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
		middleware.DeserializeOutput, middleware.Metadata, error,
	) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		if reply, isHTTP := out.RawResponse.(*smithyhttp.Response); err == nil && isHTTP {
			if err := check(reply.Response); err != nil {
				return middleware.DeserializeOutput{}, metadata, err
			}
		}
		return out, metadata, err
	}), middleware.After)
}

// limitReplies is no HTTP client of ours, since the SDK applies AWS_CA_BUNDLE only to its own, and has others for
// fetching credentials.
func limitReplies(stack *middleware.Stack) error {
	return screen(stack, "decom.limit", func(reply *http.Response) error { return bounded.Buffer(reply, largestReply) })
}

// requireAnswers refuses a success that is not AWS's answer to the action, which the SDK would read as an empty list.
func requireAnswers(stack *middleware.Stack) error {
	return screen(stack, "decom.answer", func(reply *http.Response) error {
		if reply.StatusCode >= http.StatusMultipleChoices {
			return nil
		}
		if kind := reply.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/xml") && !strings.HasPrefix(kind, "application/xml") {
			return fmt.Errorf("the reply is of type %q, not XML", teardown.Clip(kind, 80))
		}
		body, err := bounded.Body(reply, largestReply)
		if err != nil {
			return err
		}
		reply.Body = io.NopCloser(bytes.NewReader(body))
		var root struct{ XMLName xml.Name }
		if want := stack.ID() + "Response"; xml.Unmarshal(body, &root) != nil || root.XMLName.Local != want {
			return fmt.Errorf("the reply is not a whole %s", want)
		}
		return nil
	})
}

// eachPage calls read with the token of each page in turn. read returns the next one.
func (l link) eachPage(action string, read func(token *string) (next *string, _ error)) (err error) {
	var token *string
	for range maxPages {
		if token, err = read(token); err != nil || sdk.ToString(token) == "" {
			return err
		}
	}
	return l.explain(action, fmt.Errorf("the list is longer than decom's limit of %d pages", maxPages))
}
