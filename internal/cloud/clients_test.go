package cloud

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// connectTo returns clients that reach only a server on loopback, which gets each call's number.
func connectTo(t *testing.T, serve func(w http.ResponseWriter, call int32)) (*Clients, *atomic.Int32) {
	t.Helper()
	calls := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		serve(w, calls.Add(1))
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_EC2": server.URL, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	clients, err := Connect(t.Context(), "us-east-1", "")
	require.NoError(t, err)
	return clients, calls
}

const noTypes = "<DescribeInstanceTypesResponse></DescribeInstanceTypesResponse>"

// reset drops the connection as a failing network does.
func reset(w http.ResponseWriter, sent string) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	_, _ = fmt.Fprint(conn, sent)
	time.Sleep(100 * time.Millisecond) // A reset would discard what the client has yet to read.
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

func TestAnAnswerThatBreaksOffIsRetriedPatiently(t *testing.T) {
	clients, _ := connectTo(t, func(w http.ResponseWriter, call int32) {
		if call <= 3 {
			reset(w, "HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n<")
			return
		}
		_, _ = io.WriteString(w, noTypes)
	})
	_, err := clients.InstanceTypesLike(t.Context(), []string{"m5.*"})
	assert.NoError(t, err)
}

func TestAThrottledCallWaitsLongAndOftenBeforeItGivesUp(t *testing.T) {
	for _, code := range []string{"Throttling", "RequestLimitExceeded", "TooManyRequestsException"} {
		throttled, waited := &smithy.GenericAPIError{Code: code}, time.Duration(0)
		for attempt := 1; attempt < 15; attempt++ {
			for range 100 {
				wait, err := backoff(attempt, throttled)
				require.NoError(t, err)
				waited += wait
			}
		}
		assert.InDelta(t, 51, waited.Seconds()/100, 10, code)
		_, err := backoff(15, throttled)
		assert.ErrorIs(t, err, throttled)
	}
}

func TestAnEndpointThatNeverAnswersIsSoonGivenUp(t *testing.T) {
	clients, calls := connectTo(t, func(w http.ResponseWriter, _ int32) { reset(w, "") })
	_, err := clients.InstanceTypesLike(t.Context(), []string{"m5.*"})
	assert.Error(t, err)
	assert.EqualValues(t, 3, calls.Load())
}
