package kube

import (
	"context"
	"encoding/json"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

// pageTimeout is a little over the minute that an API server allows itself for a page of a list.
const pageTimeout = 65 * time.Second

// listing says where a list came from, and so where a watch can carry on.
type listing struct {
	version         rest.Interface
	resourceVersion string
}

// list reads the best version that is served. It passes each object on as its page arrives,
// so that no more than two pages of whole objects are in memory at once.
func (c Collection) list(ctx context.Context, each func(runtime.Object) error) (listing, error) {
	var from listing
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
		if options.Continue != "" {
			return c.readPage(ctx, c.request(from.version, options), each)
		}
		err = c.versions.tryBest(func(version rest.Interface) (err error) {
			from.version = version
			page, err = c.readPage(ctx, c.request(version, options), each)
			return err
		})
		if err == nil {
			from.resourceVersion, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	})
	pages.PageBufferSize = 0
	if err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, each); err != nil {
		// The pager's goroutine may still be running, so from must not be read.
		return listing{}, err
	}
	return from, nil
}

// readPage reads one page. For a Large collection it passes the objects to each as it decodes them, and returns the page without them.
func (c Collection) readPage(ctx context.Context, request *rest.Request, each func(runtime.Object) error) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if c.newLarge == nil {
		return request.Do(ctx).Get()
	}
	body, err := request.SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	page := &metav1.List{}
	return page, run.Catch(func() error { return c.decodePage(json.NewDecoder(body), &page.ListMeta, each) })
}

func (c Collection) decodePage(decoder *json.Decoder, metadata *metav1.ListMeta, each func(runtime.Object) error) error {
	return forEachIn(decoder, func() error {
		field, err := decoder.Token()
		switch {
		case err != nil:
			return err
		case field == "metadata":
			return decoder.Decode(metadata)
		case field != "items":
			return decoder.Decode(&json.RawMessage{})
		}
		return forEachIn(decoder, func() error {
			object := c.newLarge()
			if err := decoder.Decode(object); err != nil {
				return err
			}
			return each(object)
		})
	})
}

// forEachIn calls next for each member of the object, array or null that the decoder is at.
func forEachIn(decoder *json.Decoder, next func() error) error {
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return err
	}
	for decoder.More() {
		if err := next(); err != nil {
			return err
		}
	}
	// Reading the closing bracket fails if the reply was cut short.
	_, err = decoder.Token()
	return err
}
