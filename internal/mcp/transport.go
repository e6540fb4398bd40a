package mcp

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// transport sends no response to a call that was cancelled, as the protocol asks. The SDK would send one, and other
// clients report that as a fault.
type transport struct{ streams sdk.IOTransport }

func (t transport) Connect(ctx context.Context) (sdk.Connection, error) {
	inner, err := t.streams.Connect(ctx)
	return connection{inner}, err
}

type connection struct{ sdk.Connection }

func (c connection) Write(ctx context.Context, message jsonrpc.Message) error {
	if response, is := message.(*jsonrpc.Response); is && errors.Is(response.Error, context.Canceled) {
		return nil
	}
	return c.Connection.Write(ctx, message)
}
