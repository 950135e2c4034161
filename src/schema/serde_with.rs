//! Serde adapters for the Arrow types in a fit, which travels to workers.

/// For `#[serde(with)]`: an `Arc` as what it holds.
pub(crate) mod shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(
        value: &Arc<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        T::serialize(value, to)
    }

    pub fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(
        from: D,
    ) -> Result<Arc<T>, D::Error> {
        T::deserialize(from).map(Arc::new)
    }
}

/// For `#[serde(with)]`: a type by its name.
pub(crate) mod by_name {
    use arrow::datatypes::DataType;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(data_type: &DataType, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&data_type.to_string())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<DataType, D::Error> {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}

/// For `#[serde(with)]`: a time zone, if there is one.
pub(crate) mod zone {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(zone: &Option<Arc<str>>, to: S) -> Result<S::Ok, S::Error> {
        zone.as_deref().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Arc<str>>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.map(Into::into))
    }
}
