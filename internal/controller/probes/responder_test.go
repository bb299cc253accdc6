package probes

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func serve(t *testing.T, member string) (*Responder, netip.AddrPort) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	responder := &Responder{}
	responder.Identify(member)
	go responder.Serve(listener)
	return responder, netip.MustParseAddrPort(listener.Addr().String())
}

func connect(t *testing.T, addr netip.AddrPort) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestAResponderGivesItsIDForARequestAndNothingForAnythingElse(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("w", 63)
	responder, addr := serve(t, longest)
	responder.SayClosing()
	for sent, want := range map[string]string{
		"clusterset probe 1" + strings.Repeat(" ", 61) + "\n": longest + " closing\n",
		"":                     "",
		"clusterset probe 1\n": "",
		"GET /metrics HTTP/1.1\r\n" + strings.Repeat("Accept: */*\r\n", 100): "",
	} {
		conn := connect(t, addr)
		_, _ = io.WriteString(conn, sent)
		_ = conn.CloseWrite()
		got, _ := io.ReadAll(conn)
		if string(got) != want || len(got) > len(sent) {
			t.Errorf("%.30q gets %q", sent, got)
		}
	}
}

func TestIdleConnectionsAreBoundedAndKeepNoProbeOut(t *testing.T) {
	t.Parallel()
	_, addr := serve(t, "west")
	first := connect(t, addr)
	for range maxConnections {
		connect(t, addr)
	}
	got, err := ask(t.Context(), (&net.Dialer{}).DialContext, addr)
	if err != nil || got != (reply{member: "west"}) {
		t.Errorf("got %v and %v", got, err)
	}
	_, _ = io.WriteString(first, request)
	late, _ := io.ReadAll(first)
	if len(late) > 0 {
		t.Errorf("the oldest connection was still open, and got %q", late)
	}
}

func TestOnlyAddressesThatWouldDoForEndpointsAreProbed(t *testing.T) {
	t.Parallel()
	published := []string{
		"127.0.0.1:9154", "[::1]:9154", "169.254.169.254:80", "0.0.0.0:9154", "224.0.0.1:9154", "[::ffff:10.0.0.1]:9154",
		"[fe80::1%eth0]:9154", "example.com:9154", "10.0.0.1", "10.0.0.1:0", "10.0.0.1:70000", ":9154",
		"[10.0.0.1]:9154", "10.0.0.1:9154", "[fd00::1]:9154",
	}
	if got := fmt.Sprint(usable(published, Options{})); got != "[10.0.0.1:9154 [fd00::1]:9154]" {
		t.Errorf("got %s", got)
	}
	if got := usable(published, Options{Address: netip.MustParseAddrPort("127.0.0.1:1")}); len(got) != 2 {
		t.Errorf("on one machine, got %s", got)
	}
	for i := range 100 {
		published = append(published, fmt.Sprintf("10.1.0.%d:9154", i+1))
	}
	if got := usable(published, Options{}); len(got) != MaxAddrs {
		t.Errorf("of many, got %s", got)
	}
}
