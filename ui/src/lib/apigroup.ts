/** The API group of an object, which is empty for the core group. */
export const groupOf = ({ apiVersion }: { apiVersion: string }) => apiVersion.split('/').at(-2) ?? '';
