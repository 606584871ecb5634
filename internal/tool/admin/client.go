package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hotrow/hotrow/internal/tool/advice"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswerBytes = 16 << 20
)

// FetchTop asks the instance at address for its hottest rows.
func FetchTop(address string, rows uint) (Top, error) {
	return fetch[Top](address, fmt.Sprint("/top?rows=", rows))
}

// FetchSuggestions asks the instance at address for rules that cover its hot rows.
func FetchSuggestions(address string, minRate uint) ([]advice.Suggestion, error) {
	return fetch[[]advice.Suggestion](address, fmt.Sprint("/suggest?min_rate=", minRate))
}

func fetch[T any](address, path string) (answer T, err error) {
	client := http.Client{Timeout: requestTimeout}
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return answer, fmt.Errorf("no hotrow answers at %s; start `hotrow serve`, or name its admin port with --admin or --config: %w", address, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s answered %s with %q", address, path, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s is not a hotrow admin port: %w", address, err)
	}
	return answer, nil
}
