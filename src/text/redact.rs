//! Keeps credentials out of messages.

use std::sync::LazyLock;

use regex::Regex;

/// `text` without the parts of URLs and of stores' replies that may be secret.
pub(crate) fn redact(text: &str) -> String {
    static SECRETS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let patterns = [
            (r"(?i)(https?://)[^/\s'\x22]*@", "$1"),
            (r"(?i)([a-z0-9]+://)[^/\s'\x22]*:[^\s'\x22]*@", "$1"),
            (r"(?i)(https?://[^\s?'\x22]*)\?[^\s'\x22]*", "$1"),
            (
                r"(?i)([a-z0-9]+://[^\s?'\x22]*)\?[^\s'\x22]*(sig|signature|token|key|secret)=[^\s'\x22]*",
                "$1",
            ),
            // A reply's other elements may echo the request, with its key and token.
            (r"(?s)(<\?xml.*?)?<Error>.*?<Code>(.*?)</Code>.*", "$2"),
        ];
        patterns
            .into_iter()
            .filter_map(|(pattern, rest)| Some((Regex::new(pattern).ok()?, rest)))
            .collect()
    });
    let may_hold_secrets =
        text.contains("<Error>") || (text.contains("://") && text.contains(['@', '?']));
    if !may_hold_secrets {
        return text.to_owned();
    }
    SECRETS
        .iter()
        .fold(text.to_owned(), |text, (secret, rest)| secret.replace_all(&text, *rest).into_owned())
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        assert_eq!(
            redact("GET https://me:pw@host/a.parquet?sig=abc in 2ms"),
            "GET https://host/a.parquet in 2ms"
        );
        assert_eq!(redact("FROM 's3://key:se/cret@bucket/a'"), "FROM 's3://bucket/a'");
        assert_eq!(redact("az://box/a?sv=1&sig=abc"), "az://box/a");
        assert_eq!(
            redact("403: <Error><Code>Denied</Code><Token>abc</Token></Error>"),
            "403: Denied"
        );
        for plain in ["s3://bucket/part-?.parquet", "abfss://box@account.dfs.core.windows.net/a"] {
            assert_eq!(redact(plain), plain);
        }
    }
}
