package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/miekg/dns"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRepliesAreJudged(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		want, got []string
		rcode     int
		passes    bool
	}{
		{podAddrs, podAddrs, dns.RcodeSuccess, true},
		{podAddrs, podAddrs[:1], dns.RcodeSuccess, true},
		{podAddrs[1:], podAddrs, dns.RcodeSuccess, false},
		{podAddrs, nil, dns.RcodeNameError, false},
		{nil, nil, dns.RcodeNameError, true},
		{nil, nil, dns.RcodeServerFailure, false},
		{nil, podAddrs, dns.RcodeSuccess, false},
	} {
		reply := &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: test.rcode}}
		for _, addr := range test.got {
			reply.Answer = append(reply.Answer, &dns.A{A: net.ParseIP(addr)})
		}
		if _, err := (question{want: test.want}).judge(reply); (err == nil) != test.passes {
			t.Errorf("%+v: got the error %v", test, err)
		}
	}
}

func TestAllThatMayExistIsDeletedAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	var made throwaways
	var deleted []string
	add := func(name string, creating, deleting error) {
		remove := func(ctx context.Context) error {
			deleted = append(deleted, name)
			return cmp.Or(ctx.Err(), deleting)
		}
		err := made.create(interrupted, throwaway{name, remove}, func(ctx context.Context) error { return cmp.Or(ctx.Err(), creating) })
		if !errors.Is(err, creating) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
	add("made", nil, nil)
	add("refused", forbidden, nil)
	add("stuck", nil, errors.New("down"))
	add("unconfirmed", io.EOF, nil)
	got := fmt.Sprint(made.deleteAll(interrupted), " ", deleted)
	if got != "delete the stuck by hand: down [unconfirmed stuck made]" {
		t.Errorf("got %s", got)
	}
}
