package badrequest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// maxPooled is the largest buffer that is returned to the bodies pool.
const maxPooled = 4 << 20

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// requestType tells a logs request from a traces request, by a URL's path or by the name of a Go type.
func requestType(name string) *messageType {
	if strings.Contains(strings.ToLower(name), "logs") {
		return logsRequest
	}
	return tracesRequest
}

// refuseHeavy refuses HTTP requests that would decode into too much memory, and passes the rest through
// admission. The receiver has already decompressed the body and limited its size.
func (m *middleware) refuseHeavy(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := bodies.Get().(*bytes.Buffer)
		defer func() {
			if body.Reset(); body.Cap() <= maxPooled {
				bodies.Put(body)
			}
		}()
		contentType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		isJSON := contentType == "application/json"
		if m.admission.full() {
			// A sender that is still writing would see a broken connection, and not the answer.
			_, _ = io.Copy(io.Discard, r.Body)
			refuse(w, isJSON, http.StatusServiceUnavailable, errBusy)
			return
		}
		done, err := readBody(body, w, r)
		defer done()
		switch {
		case errors.Is(err, errBusy), errors.Is(err, os.ErrDeadlineExceeded):
			refuse(w, isJSON, http.StatusServiceUnavailable, err)
		case err != nil:
			refuse(w, isJSON, http.StatusBadRequest, err)
		case isJSON && weighJSON(body.Bytes()) > maxWeight, !isJSON && requestType(r.URL.Path).tooHeavy(body.Bytes()):
			refuse(w, isJSON, http.StatusRequestEntityTooLarge, errTooHeavy)
		default:
			leave, err := m.admission.enter(r.Context(), body.Len())
			if err != nil {
				refuse(w, isJSON, http.StatusServiceUnavailable, err)
				return
			}
			defer leave()
			r.Body = io.NopCloser(body)
			next.ServeHTTP(w, r)
		}
	})
}

// refuse answers as OTLP asks: with a status, in the encoding of the request.
func refuse(w http.ResponseWriter, isJSON bool, code int, why error) {
	contentType, marshal := "application/x-protobuf", proto.Marshal
	if isJSON {
		contentType, marshal = "application/json", protojson.Marshal
	}
	kind := codes.InvalidArgument
	if code == http.StatusServiceUnavailable {
		kind = codes.Unavailable
	}
	answer, _ := marshal(status.New(kind, why.Error()).Proto()) // On an error, only the HTTP status is sent.
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_, _ = w.Write(answer)
}

// GetGRPCServerOptions applies the same limits to gRPC. That takes a codec, since an interceptor sees a request only once it is decoded.
func (m *middleware) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	codec := weighingCodec{encoding.GetCodecV2("proto"), m.admission}
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec), grpc.InTapHandle(m.admission.tap), grpc.StatsHandler(m.admission),
		grpc.ChainUnaryInterceptor(m.admission.intercept),
	}, nil
}

type weighingCodec struct {
	encoding.CodecV2
	admission *admission
}

func (c weighingCodec) Unmarshal(data mem.BufferSlice, request any) error {
	name := reflect.TypeOf(request).String()
	if !strings.HasSuffix(name, "ServiceRequest") {
		return c.CodecV2.Unmarshal(data, request) // Other services may stream, which bypasses the interceptor.
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	if requestType(name).tooHeavy(whole.ReadOnlyData()) {
		whole.Free()
		return errTooHeavy
	}
	return c.admission.hold(&message{
		request: request, bytes: whole.Len(), free: sync.OnceFunc(whole.Free),
		decode: func() error { return c.CodecV2.Unmarshal(mem.BufferSlice{whole}, request) },
	})
}
